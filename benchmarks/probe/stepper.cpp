#include "benchmarks/probe/stepper.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <map>
#include <sstream>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::bench {

CodeMap::CodeMap(pid_t process) {
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  std::map<std::string, std::uint64_t> bases;
  for (std::string line; std::getline(maps, line);) {
    std::istringstream words(line);
    Range range;
    char dash = 0;
    std::string rights;
    std::string skipped;
    words >> std::hex >> range.start >> dash >> range.end >> rights >> skipped >> skipped >>
        skipped;
    std::getline(words >> std::ws, range.object);
    range.base = bases.try_emplace(range.object, range.start).first->second;
    if (rights.find('x') != std::string::npos) ranges_.push_back(std::move(range));
  }
}

CodePlace CodeMap::place_of(std::uint64_t address) const {
  for (const Range& range : ranges_) {
    if (address >= range.start && address < range.end) return {range.object, address - range.base};
  }
  throw std::runtime_error(fmt::format("no code was mapped at {:#x}", address));
}

Stepper::Stepper(pid_t thread) : thread_(thread) {
  if (::ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) != 0 ||
      ::ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr) != 0) {
    rdmalib::throw_errno(fmt::format("trace thread {}", thread_));
  }
  await_stop();
}

Stepper::~Stepper() { ::ptrace(PTRACE_DETACH, thread_, nullptr, signal_); }

void Stepper::step() {
  if (::ptrace(PTRACE_SINGLESTEP, thread_, nullptr, signal_) != 0) {
    rdmalib::throw_errno("step a thread");
  }
  await_stop();
}

void Stepper::await_stop() {
  int status = 0;
  if (::waitpid(thread_, &status, __WALL) != thread_ || !WIFSTOPPED(status)) {
    throw std::runtime_error("a traced thread has ended");
  }
  signal_ = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
#if defined(__x86_64__)
  user_regs_struct all{};
  if (::ptrace(PTRACE_GETREGS, thread_, nullptr, &all) != 0) rdmalib::throw_errno("read registers");
  registers_ = {all.rip, all.rsp, all.rax};
#else
  throw std::runtime_error("instructions can be counted only on x86-64");
#endif
}

}  // namespace rfaas::bench
