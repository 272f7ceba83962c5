#include "benchmarks/probe/stepper.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <fstream>
#include <map>
#include <sstream>

#include "base/os/descriptor.hpp"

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

std::optional<std::uint64_t> CodeMap::address_of(const CodePlace& place) const {
  const auto range = std::ranges::find(ranges_, place.object, &Range::object);
  return range == ranges_.end() ? std::nullopt : std::optional(range->base + place.offset);
}

Stepper::Stepper(pid_t thread) : thread_(thread) {
  if (::ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) != 0 ||
      ::ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr) != 0) {
    base::throw_errno(fmt::format("trace thread {}", thread_));
  }
  await_stop();
}

Stepper::~Stepper() { ::ptrace(PTRACE_DETACH, thread_, nullptr, signal_); }

void Stepper::step() {
  const std::uint64_t before = registers_.next;
  resume(true);
  ticks_ += ticks_ != 0 ? 1 : 0;
#if defined(__x86_64__)
  constexpr long rdtsc = 0x310F;
  if (registers_.next != before + 2 ||
      (::ptrace(PTRACE_PEEKTEXT, thread_, before, nullptr) & 0xFFFF) != rdtsc) {
    return;
  }
  user_regs_struct all{};
  ::ptrace(PTRACE_GETREGS, thread_, nullptr, &all);
  if (ticks_ == 0) ticks_ = all.rdx << 32 | all.rax;
  all.rax = ticks_ & 0xFFFF'FFFF;
  all.rdx = ticks_ >> 32;
  if (::ptrace(PTRACE_SETREGS, thread_, nullptr, &all) != 0) base::throw_errno("set registers");
#endif
}

std::uint64_t Stepper::return_address() const {
  errno = 0;
  const long word = ::ptrace(PTRACE_PEEKDATA, thread_, registers_.stack, nullptr);
  if (errno != 0) base::throw_errno("read a thread's stack");
  return static_cast<std::uint64_t>(word);
}

void Stepper::run_to(std::span<const std::uint64_t> addresses) {
  constexpr std::size_t control = 7;
  if (addresses.empty() || addresses.size() > 4) {
    throw std::runtime_error(fmt::format("cannot set {} breakpoints", addresses.size()));
  }
  std::uint64_t enabled = 0;
  for (std::size_t number = 0; number < addresses.size(); ++number) {
    set_debug_register(number, addresses[number]);
    enabled |= std::uint64_t{1} << (2 * number);
  }
  set_debug_register(control, enabled);
  while (std::ranges::count(addresses, registers_.next) == 0) resume(false);
  set_debug_register(control, 0);
}

void Stepper::resume(bool one_step) {
  if (::ptrace(one_step ? PTRACE_SINGLESTEP : PTRACE_CONT, thread_, nullptr, signal_) != 0) {
    base::throw_errno("resume a thread");
  }
  await_stop();
}

void Stepper::set_debug_register([[maybe_unused]] std::size_t number,
                                 [[maybe_unused]] std::uint64_t value) const {
#if defined(__x86_64__)
  const std::size_t offset = offsetof(user, u_debugreg) + number * sizeof value;
  if (::ptrace(PTRACE_POKEUSER, thread_, offset, value) != 0) {
    base::throw_errno("set a hardware breakpoint");
  }
#endif
}

void Stepper::await_stop() {
  int status = 0;
  if (::waitpid(thread_, &status, __WALL) != thread_ || !WIFSTOPPED(status)) {
    throw std::runtime_error("a traced thread has ended");
  }
  signal_ = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
#if defined(__x86_64__)
  user_regs_struct all{};
  if (::ptrace(PTRACE_GETREGS, thread_, nullptr, &all) != 0) base::throw_errno("read registers");
  registers_ = {all.rip, all.rsp, all.rax};
#else
  throw std::runtime_error("instructions can be counted only on x86-64");
#endif
}

}  // namespace rfaas::bench
