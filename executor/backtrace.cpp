#include "executor/backtrace.hpp"

#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include <charconv>
#include <climits>
#include <csetjmp>
#include <csignal>
#include <filesystem>

#include "base/os/descriptor.hpp"

namespace rfaas::executor {
namespace {

// A signal handler has no other way to find these.
std::array<char, PATH_MAX> symbolizer{};
thread_local sigjmp_buf* capture_exit = nullptr;

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  auto& [frames, before_signal] = *static_cast<std::pair<Frames*, bool>*>(argument);
  int interrupted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  before_signal = before_signal && interrupted == 0;
  if (before_signal) return _URC_NO_REASON;
  if (address == 0 || frames->count == frames->addresses.size()) return _URC_END_OF_STACK;
  // Any other frame has the address that follows its call.
  frames->addresses[frames->count++] =
      reinterpret_cast<void*>(address - (interrupted != 0 ? 0 : 1));  // NOLINT(*-int-to-ptr)
  return _URC_NO_REASON;
}

void walk_stack(Frames& frames, bool from_signal) {
  sigjmp_buf way_out;
  std::pair state(&frames, from_signal);
  capture_exit = &way_out;
  if (sigsetjmp(way_out, 1) == 0) _Unwind_Backtrace(add_frame, &state);
  capture_exit = nullptr;
}

/// Makes a context that has just called an address look as it did before that.
void undo_call([[maybe_unused]] mcontext_t& registers) {
#if defined(__x86_64__)
  auto& values = registers.gregs;
  values[REG_RIP] = *reinterpret_cast<greg_t*>(values[REG_RSP]) - 1;  // NOLINT(*-int-to-ptr)
  values[REG_RSP] += 8;
#elif defined(__aarch64__)
  registers.pc = registers.regs[30] - 4;
#endif
}

[[noreturn, gnu::noinline]] void become_symbolizer(char* const* arguments, int output) {
  const std::array<char*, 1> no_variables{};
  ::dup2(output, STDOUT_FILENO);
  ::close(STDERR_FILENO);
  ::execve(arguments[0], arguments, no_variables.data());
  ::_exit(127);
}

[[gnu::noinline]] pid_t start_symbolizer(char* const* arguments, int output) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn allocates, and fork takes locks.
  const pid_t child = ::vfork();
  if (child == 0) become_symbolizer(arguments, output);
  return child;
}

void run_symbolizer(const Frames& frames, int output) {
  constexpr std::size_t most = std::tuple_size_v<decltype(frames.addresses)>;
  std::array<std::array<char, 20>, most + 1> words{};
  std::array<char*, most + 3> arguments{symbolizer.data(), words[0].data()};
  std::to_chars(words[0].begin(), words[0].end(), ::getpid());
  for (std::size_t i = 0; i < frames.count; ++i) {
    auto& word = words[i + 1];
    std::to_chars(word.begin(), word.end(), base::address_of(frames.addresses[i]), 16);
    arguments[i + 2] = word.data();
  }
  start_symbolizer(arguments.data(), output);
}

/// Fills the slot with what `produce` writes to a pipe.
template <class Produce>
void collect(wire::BacktraceSlot& slot, base::Deadline deadline, Produce produce) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const base::Descriptor text(ends[0]);
  produce(base::Descriptor(ends[1]).get());
  while (slot.size < slot.text.size()) {
    pollfd readable{text.get(), POLLIN, 0};
    const int ready = ::poll(&readable, 1, base::milliseconds_until(deadline));
    if (ready < 0) continue;
    const ssize_t size =
        ready > 0 ? ::read(text.get(), &slot.text[slot.size], slot.text.size() - slot.size) : 0;
    if (size <= 0) return;
    slot.size += static_cast<std::uint32_t>(size);
  }
}

}  // namespace

void capture_frames(Frames& frames, void* context) {
  walk_stack(frames, context != nullptr);
  if (context == nullptr || frames.count > 1) return;
  // The unwinder knows nothing of the place, as after a call through a null pointer.
  mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
  const mcontext_t original = registers;
  sigjmp_buf way_out;
  capture_exit = &way_out;
  if (sigsetjmp(way_out, 1) == 0) {
    undo_call(registers);
    walk_stack(frames, true);
  }
  capture_exit = nullptr;
  registers = original;
}

void leave_capture() {
  if (capture_exit != nullptr) siglongjmp(*capture_exit, 1);
}

void find_symbolizer() {
  std::error_code ignored;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  (program.parent_path() / "symbolizer").native().copy(symbolizer.data(), symbolizer.size() - 1);
}

void describe_frames(const Frames& frames, wire::BacktraceSlot& slot, base::Deadline deadline) {
  slot.size = 0;
  collect(slot, deadline, [&](int output) { run_symbolizer(frames, output); });
  if (slot.size != 0) return;
  collect(slot, deadline, [&](int output) {
    ::fcntl(output, F_SETFL, O_NONBLOCK);
    ::backtrace_symbols_fd(frames.addresses.data(), static_cast<int>(frames.count), output);
  });
}

}  // namespace rfaas::executor
