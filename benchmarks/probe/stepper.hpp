#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rfaas::bench {

/// A place in a program or library, as addr2line takes it.
struct CodePlace {
  std::string object;
  std::uint64_t offset = 0;

  auto operator<=>(const CodePlace&) const = default;
};

/// What a process had mapped when this was made.
class CodeMap {
 public:
  explicit CodeMap(pid_t process);

  /// Throws std::runtime_error for an address outside them all.
  [[nodiscard]] CodePlace place_of(std::uint64_t address) const;
  [[nodiscard]] std::optional<std::uint64_t> address_of(const CodePlace& place) const;

 private:
  struct Range {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t base = 0;  ///< Where its object starts.
    std::string object;
  };
  std::vector<Range> ranges_;
};

/// Holds one thread of another process still, and runs it an instruction at a time. The process's
/// other threads run on, and so does this one afterwards. Throws std::runtime_error.
class Stepper {
 public:
  struct Registers {
    std::uint64_t next = 0;    ///< The address of the next instruction.
    std::uint64_t stack = 0;   ///< It exceeds its value on entry once a function has returned.
    std::uint64_t result = 0;  ///< Of a function that has just returned.
  };

  explicit Stepper(pid_t thread);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  [[nodiscard]] const Registers& registers() const { return registers_; }

  /// If the instruction reads the processor's tick counter, it gets one tick for each step so far.
  /// Else a thread that times its own work would find that very slow, and take another path.
  void step();
  void step_in_real_time() { resume(true); }

  /// At a function's first instruction: where it will return to.
  [[nodiscard]] std::uint64_t return_address() const;

  /// Runs at full speed up to any of at most four addresses. No code is changed for that.
  void run_to(std::span<const std::uint64_t> addresses);

 private:
  void resume(bool one_step);
  void await_stop();
  void set_debug_register(std::size_t number, std::uint64_t value) const;

  pid_t thread_;
  Registers registers_;
  std::uint64_t ticks_ = 0;
  long signal_ = 0;  ///< That the thread was about to get when it stopped.
};

}  // namespace rfaas::bench
