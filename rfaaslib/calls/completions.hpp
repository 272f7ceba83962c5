#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

/// Ended calls that one thread collects: a map's, or those with callbacks. It belongs to the holder
/// of the engine's lock.
struct EndedCalls {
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
  std::array<const void*, 16> futexes_{};
  std::size_t count_ = 0;
};

/// Tells whoever waits that a call has ended. Not thread-safe.
///
/// While callers already compete for the cores, to wake more would only take cores from the
/// workers. So sleepers whose calls have ended then queue, and are woken one by one in that order.
/// The queue never stands still: whenever it holds a call, some competitor or woken sleeper has yet
/// to leave.
class Completions {
 public:
  /// From here on the call may be another thread's.
  void complete(Call& call) {
    if (call.state.watched || call.settings.completions != nullptr) [[unlikely]] {
      complete_and_tell(call);
    } else {
      call.enter(Phase::Ended);
    }
  }

  /// A thread is about to sleep until this call ends. It must say when it has stopped.
  void begin_sleep(Call& call);
  void end_sleep(Call& call);

  /// A competitor is a thread that waits for its turn on a shared core, or polls there for a
  /// brief call.
  void add_competitor() { ++competitors_; }
  void remove_competitor();

  /// Now and then wakes the first of the queue, and puts this thread at its end. If so, the thread
  /// sleeps until `placeholder` has ended, and calls `end_sleep`.
  bool swap_with_sleeper(Call& placeholder);
  [[nodiscard]] bool has_queued_sleepers() const { return !sleepers_.empty(); }

  /// A thread is about to sleep until a call comes into this queue.
  void watch(EndedCalls& queue);

  /// Has the call go into the queue once it has ended, which may be now.
  void forward(Call& call, EndedCalls& queue);

  /// Empties the queue. If that gives nothing, its reader may sleep on it.
  static CallList collect(EndedCalls& queue);
  void wake(EndedCalls& queue);

  /// Whether some call must end though no thread polls for it, and whether this is one of those.
  [[nodiscard]] bool has_watchers() const { return watchers_ != 0; }
  static bool is_watched(const Call& call);

  Wakeups& wakeups() { return wakeups_; }
  [[nodiscard]] bool has_wakeups() const { return !wakeups_.empty(); }

 private:
  void complete_and_tell(Call& call);
  void watch(Call& call);
  void wake_queued(Call& call);

  std::size_t watchers_ = 0;
  unsigned competitors_ = 0;
  unsigned woken_ = 0;       // Sleepers that have yet to run.
  unsigned departures_ = 0;  // Of competitors.
  unsigned turns_ = 0;
  CallList sleepers_;
  Wakeups wakeups_;
};

}  // namespace rfaas::detail
