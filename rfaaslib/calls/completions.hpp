#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

/// Ended calls that one thread collects: a map's, or those with callbacks. It belongs to the holder
/// of the engine's lock.
struct CompletionQueue {
  enum class Reader : std::uint8_t {
    Awake,
    Asleep,
    Watching  ///< Asleep, and its calls need someone else to poll for them.
  };

  CallList calls;
  Reader reader = Reader::Awake;
  std::atomic<std::uint32_t> signal{0};  ///< A futex that is 1 while there is something to collect.
};

/// Threads to wake once the engine's lock is let go.
class Wakeups {
 public:
  void add(const void* futex);
  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// Leaves this one empty.
  Wakeups take();
  void wake() const;

 private:
  std::array<const void*, 32> futexes_{};
  std::size_t count_ = 0;
};

/// Tells whoever waits that a call has ended. Not thread-safe.
class Completions {
 public:
  /// From here on the call may be another thread's.
  void complete(Call& call) {
    if (call.state.watched || call.terms.completions != nullptr) [[unlikely]] {
      complete_and_tell(call);
    } else {
      call.enter(Phase::Ended);
    }
  }

  /// A thread is about to sleep until this call ends, or until one comes into this queue.
  void watch(Call& call);
  void watch(CompletionQueue& queue);

  /// Has the call go into the queue once it has ended, which may be now.
  void forward(Call& call, CompletionQueue& queue);

  /// Empties the queue. If that gives nothing, its reader may sleep on it.
  static CallList collect(CompletionQueue& queue);
  void wake(CompletionQueue& queue);

  /// Whether some call must end though no thread polls for it, and whether this is one of those.
  [[nodiscard]] bool has_watchers() const { return watchers_ != 0; }
  static bool is_watched(const Call& call);

  Wakeups& wakeups() { return wakeups_; }
  [[nodiscard]] bool has_wakeups() const { return !wakeups_.empty(); }

 private:
  void complete_and_tell(Call& call);

  std::size_t watchers_ = 0;
  Wakeups wakeups_;
};

}  // namespace rfaas::detail
