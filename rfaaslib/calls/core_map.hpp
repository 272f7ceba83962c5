#pragma once

#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/os/clock.hpp"
#include "common/wire/call.hpp"

namespace rfaas::detail {

/// Which CPUs a lease's hot workers on this host have answered from, and when one of them should be
/// asked to move. Two threads that spin on one core take turns, which makes a call many times
/// slower, and the kernel separates them late or never. It is plain logic, and not thread-safe.
class CoreMap {
 public:
  enum class Sharing : std::uint8_t { WithCaller, WithWorker };

  void reserve(unsigned workers);

  /// Takes note of a reply. Says with whom the worker shares its core, if it does.
  std::optional<Sharing> note(unsigned worker, wire::Cpu cpu, wire::Cpu caller) {
    workers_[worker] = {cpu, round_};
    const unsigned before = std::exchange(last_worker_on_[cpu % last_worker_on_.size()], worker);
    if (before != worker && workers_[before].cpu == cpu) return Sharing::WithWorker;
    if (cpu == caller) return Sharing::WithCaller;
    return std::nullopt;
  }

  /// The worker that has answered from this CPU last, unless it has moved since.
  [[nodiscard]] std::optional<unsigned> worker_on(wire::Cpu cpu) const {
    const unsigned worker = last_worker_on_[cpu % last_worker_on_.size()];
    return workers_[worker].cpu == cpu ? std::optional(worker) : std::nullopt;
  }

  /// The input for Operation::Migrate, or nothing if it is too soon. With more threads than cores
  /// sharing never ends, so the pauses between attempts grow.
  std::span<const wire::Cpu> plan_move(unsigned worker, Sharing sharing, wire::Cpu caller,
                                       base::Deadline now);

 private:
  struct ProgressSample {
    std::optional<wire::Cpu> cpu;
    unsigned round = 0;  ///< A round ends with each attempt.
  };
  struct Attempts {
    base::Deadline next{};
    base::Clock::duration pause{};
  };

  std::vector<ProgressSample> workers_;
  std::array<unsigned, 1024> last_worker_on_{};
  unsigned round_ = 1;
  std::array<Attempts, 2> attempts_;  // For each kind of sharing.
  std::vector<wire::Cpu> plan_;
};

}  // namespace rfaas::detail
