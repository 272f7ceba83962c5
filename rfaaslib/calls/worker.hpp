#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "rdmalib/os/backoff.hpp"
#include "rfaas/lease.hpp"
#include "rfaaslib/calls/call_record.hpp"

namespace rfaas::detail {

/// How a worker is reached, and whom to tell when its executor must be stopped.
struct Attachment {
  std::unique_ptr<rdmalib::Connection> connection;
  Transport transport = Transport::Auto;
  std::string node;

  /// Runs under the worker's lock. With a reason, the connection has failed. With none, a call in
  /// flight has timed out or been cancelled, and waits for that alone.
  std::function<void(std::optional<std::string> reason)> on_trouble;
};

/// The client's end of one worker: its calls in flight, and those that wait for it in particular.
/// It lasts as long as the lease, while executors come and go behind it. Thread-safe.
class alignas(128) Worker {
 public:
  Worker(Dispatcher& dispatcher, unsigned index);

  [[nodiscard]] unsigned index() const { return index_; }

  // --- For those who make calls and wait for them.

  /// How busy it is: 0 if idle, less is better, and `unavailable` if it takes no call now.
  [[nodiscard]] std::uint32_t load() const { return load_.load(std::memory_order_relaxed); }
  static constexpr std::uint32_t per_slow_call = 0x100;
  static constexpr std::uint32_t unavailable = 0xFFFF'FFFF;

  /// Sends the call if this worker is free for it.
  bool try_send(Call& call);

  /// Sends the call now or later, or ends it if this worker is gone for good.
  void enqueue(Call& call);

  /// Takes the replies that have come, up to that of `awaited`, unless another thread is at it.
  void poll(const Call* awaited);

  /// Takes replies, sends what waits, and has the watcher carry on. `wake_promptly` is for a thread
  /// that is about to sleep.
  void advance(bool wake_promptly = false);

  /// `watch` and `abort` need the lock, and a pending call of this worker's.
  rdmalib::SpinLock& lock() { return lock_; }
  void watch(Call& call);
  void abort(Call& call, ErrorCode verdict);

  // --- For DirectCall.

  /// Takes the lock if the worker is idle and nobody else wants it.
  bool seize() {
    if (lock_.wanted() || !lock_.try_lock()) return false;
    if (load() != 0) {
      lock_.unlock();
      return false;
    }
    load_.store(per_slow_call + 1, std::memory_order_relaxed);
    return true;
  }
  [[nodiscard]] rdmalib::Connection& connection() const { return *attached_.connection; }
  [[nodiscard]] std::uint64_t next_id() const { return last_id_ + 1; }

  /// Each of these three unlocks: after the call has ended, after it has got a record, which may
  /// come with its reply or with the reason why the connection failed, and after it could get none.
  void give_back() {
    ++last_id_;
    load_.store(0, std::memory_order_relaxed);
    lock_.unlock();
  }
  void take_over(Call& call, rdmalib::Bytes reply, const char* failure);
  void give_up(const char* reason);

  // --- For the watcher.

  /// Returns true to be visited again shortly.
  bool visit();

  /// Aborts the calls that are overdue, and returns the next deadline.
  rdmalib::Deadline expire(rdmalib::Deadline now);

  // --- For the lease.

  /// With no connection, it only stops refusing calls.
  void attach(Attachment attachment);
  [[nodiscard]] Transport transport();
  [[nodiscard]] std::string node();

  /// Sends no more calls to this executor, and says whether none is in flight.
  bool pause();

  /// While retiring, it takes only calls that name it.
  void set_retiring(bool retiring);

  /// If no call is in flight, says goodbye and hands over the connection to be kept until the
  /// executor has heard.
  std::unique_ptr<rdmalib::Connection> dismiss();

  /// Takes the last replies, closes the connection, and ends or retries the calls in flight with
  /// what `explain` says. An executor that shares memory is gone by now.
  void detach(const std::function<Error(const Call&, bool oldest)>& explain);

  /// Until the next `attach`, ends the calls that wait for it, now and in future, with this error.
  void refuse(const Error& error);
  bool refuse_if_empty(const Error& error);
  [[nodiscard]] bool refuses();

 private:
  enum class State : std::uint8_t {
    Detached,  ///< No connection. Calls wait for the next one.
    Open,
    Paused,  ///< Replies are taken, and nothing is sent.
    Failed   ///< The connection is of no more use, and its calls wait to hear why.
  };
  enum class Attention : std::uint8_t { None, Armed, Deferred };

  template <class Step>
  void guarded(Step step);
  void fail(const char* reason);
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool free_for(const Call& call) const;
  [[nodiscard]] bool needs_watcher() const;
  void adopt(Call& call);
  void send(Call& call);
  void note_sent(Call& call);
  void send_waiting();
  Call* take_from_backlog();
  void take_replies(const Call* awaited);
  const Call* accept(rdmalib::Bytes message);
  void land(Call& call);
  void end(Call& call);
  void end_queued(Call& call, Error error);
  void settle(bool wake_promptly = false);
  void call_watcher();
  void publish_load();
  void requeue(CallQueue& calls);
  std::unique_ptr<rdmalib::Connection> take_connection();

  rdmalib::SpinLock lock_;
  State state_ = State::Detached;
  Attention attention_ = Attention::None;
  bool polled_ = false;  // By a user's thread, since the watcher's last visit.
  bool retiring_ = false;
  std::atomic<std::uint32_t> load_{unavailable};
  std::uint32_t slow_ = 0;        // Calls in flight that are not known to be brief.
  std::uint32_t watched_ = 0;     // Calls here that somebody sleeps on.
  std::uint32_t unattended_ = 0;  // Transfers in flight that stall unless this end polls.
  std::size_t staged_ = 0;        // Bytes of the pool that calls in flight hold.
  std::uint64_t last_id_ = 0;
  Dispatcher& dispatcher_;
  CallQueue sent_;
  CallQueue queued_;
  Attachment attached_;
  std::optional<Error> refusal_;
  unsigned index_;
};

}  // namespace rfaas::detail
