#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set_hook.hpp>

#include "base/os/clock.hpp"
#include "rfaas/call.hpp"
#include "rfaaslib/calls/payload.hpp"

namespace rfaas::detail {

struct EndedCalls;

/// One function of a lease's library.
struct Callee {
  std::string name;
  std::uint32_t index = 0;
  std::atomic<std::uint8_t> brief{0};  ///< What its latest reply said.
  bool has_state = false;
  std::string signature{};                        ///< Empty unless it is typed.
  std::atomic<std::size_t> usual_result_size{0};  ///< Of its typed calls lately, if it is large.

  [[nodiscard]] bool is_brief() const { return brief.load(std::memory_order_relaxed) != 0; }

  /// Seldom writes, since every calling thread reads this cache line.
  void set_brief(std::uint8_t now) {
    if (brief.load(std::memory_order_relaxed) != now) [[unlikely]] {
      brief.store(now, std::memory_order_relaxed);
    }
  }
};

/// Where a call is. A small one that finds a free worker goes from Queued through InFlight to
/// Ended.
enum class Phase : std::uint32_t {
  Queued,     ///< It waits in the client for a worker.
  Preparing,  ///< Its payload is being staged or registered. Then it is Queued again.
  InFlight,   ///< A worker has its request.
  Withdrawn,  ///< The worker has skipped it, and it is about to be Queued again.
  Aborting,   ///< It is to end, and waits for the worker to skip it or be stopped.
  Unpacking,  ///< Its result is being copied out of the pool, and its memory let go.
  Ended       ///< It belongs to its Future again.
};

/// The state of a thread that sleeps until a call has ended. See Completions.
enum class Sleeper : std::uint8_t { None, Asleep, Queued, Woken };

/// The timeout of a map's calls, which does not run while one of them waits behind another.
struct MapTimeout {
  base::Clock::duration length{};
  unsigned under_way = 0;       ///< Its calls that are being prepared or are in flight.
  base::Deadline idle_until{};  ///< One timeout after the last of them was.

  void leave(base::Deadline now) {
    if (--under_way == 0) idle_until = now + length;
  }
};

/// What the caller specifies when it makes a call.
struct CallSettings {
  static constexpr unsigned any_worker = ~0U;

  base::Deadline deadline = base::never;
  MapTimeout* map_timeout = nullptr;
  EndedCalls* completions = nullptr;  ///< Where it goes when it has ended, if anywhere.
  unsigned worker = any_worker;
  unsigned retries = 0;
  std::uint8_t caller = 0;  ///< Stands for the thread that made it: see Backlog.
  std::uint8_t depth = 1;   ///< A worker with this many slow calls in flight is not free for it.
  bool blocking = false;    ///< Its caller goes straight on to wait for it.
  wire::Operation operation = wire::Operation::Call;
  bool needs_state = false;
  bool restores = false;  ///< It was made by the callback of Lease::on_worker_start.
};

using UncheckedLink = boost::intrusive::link_mode<boost::intrusive::normal_link>;

/// One call, from when it is made until its Future is gone. Until it has ended it is in one list at
/// a time, and only the holder of its engine's lock touches it. The payload of a call that is
/// Preparing or Unpacking belongs to the thread that does so.
struct Call : boost::intrusive::list_base_hook<UncheckedLink> {
  CallSettings settings;

  /// What starts afresh with each use of the record.
  struct State {
    std::uint64_t sequence = 0;  ///< Among the lease's calls, in the order they were made.
    std::uint64_t number = 0;    ///< On its worker's connection.
    std::size_t result_size = 0;
    unsigned worker = 0;  ///< The one that it was last offered to.
    unsigned retries_used = 0;
    std::optional<ErrorCode> abort_reason{};  ///< Timeout or Cancelled.
    std::uint8_t moves = 0;  ///< How often it has been put back into a queue, modulo 256.
    Sleeper sleeper = Sleeper::None;
    bool may_have_run = false;       ///< On an executor that was lost.
    std::uint8_t suspect_moves = 0;  ///< See Loss::Kind::NextToStart.
    bool slow = false;               ///< It was not known to be brief when it was sent.
    bool watched = false;            ///< A thread sleeps until it ends, or it has a callback.
  } state;

  std::atomic<Phase> phase{Phase::Ended};  ///< Also a futex.
  Callee* callee = nullptr;
  std::unique_ptr<Error> error;

  /// Left set while the record is spare, so that a stream of calls counts no references.
  std::shared_ptr<Engine> engine;

  Payload payload;
  boost::intrusive::set_member_hook<UncheckedLink, boost::intrusive::optimize_size<true>>
      by_deadline;
  std::size_t input_size = 0;  ///< For those who do not hold the lock.
  std::size_t place = 0;       ///< In its map.
  Call* next_spare = nullptr;
  std::function<void(Future)> callback;

  [[nodiscard]] Phase current_phase() const { return phase.load(std::memory_order_acquire); }
  void enter(Phase next) { phase.store(next, std::memory_order_release); }
  [[nodiscard]] bool has_ended() const { return current_phase() == Phase::Ended; }
  [[nodiscard]] bool names_worker() const { return settings.worker != CallSettings::any_worker; }
  void fail(Error reason) { error = std::make_unique<Error>(std::move(reason)); }
};

using CallList = boost::intrusive::list<Call, boost::intrusive::constant_time_size<false>>;

/// Puts a call back into a list that is in the order in which calls were made, near its front.
inline void insert_in_order(CallList& calls, Call& call) {
  auto later = calls.begin();
  while (later != calls.end() && later->state.sequence < call.state.sequence) ++later;
  calls.insert(later, call);
}

/// For code of our own that submits a Function's calls by itself.
struct FunctionAccess {
  static const std::shared_ptr<Engine>& engine_of(const Function& function) {
    return function.engine_;
  }
  static Callee& callee_of(const Function& function) { return *function.callee_; }
};

/// The one place that looks inside a Future.
struct FutureAccess {
  static Future of(Call& call) { return Future(&call); }
  static Call& call_of(const Future& future) { return *future.call_; }
  static Call& release(Future& future) { return *std::exchange(future.call_, nullptr); }
};

}  // namespace rfaas::detail
