#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rdmalib/os/fork.hpp"
#include "rfaaslib/calls/backlog.hpp"
#include "rfaaslib/calls/call_errors.hpp"
#include "rfaaslib/calls/callbacks.hpp"
#include "rfaaslib/calls/watcher.hpp"
#include "rfaaslib/calls/worker.hpp"
#include "rfaaslib/log.hpp"

namespace rfaas::detail {

/// A lease's calls: which worker each goes to, and how they are waited for. It knows nothing of
/// nodes or executors. A thread that waits polls the connections itself, and only when it goes to
/// sleep does the watcher take over.
///
/// Functions and call records keep this object, so all that is worth freeing goes in `close`.
class Dispatcher {
 public:
  Dispatcher(rdmalib::MemoryPool pool, Log log);

  // --- For Function and Future. Thread-safe.

  struct Manner {
    bool attended = false;  ///< See Call::Status.
    std::uint8_t depth = 1;
  };
  static Future start(const std::shared_ptr<Dispatcher>& self, Callee& callee, const Input& in,
                      const Output& out, const CallOptions& options, Manner manner);

  /// The two halves of `start`, for a call that DirectCall has sent.
  static Call& make_record(const std::shared_ptr<Dispatcher>& self, Callee& callee, const Input& in,
                           const Output& out, const CallOptions& options, Manner manner);
  Future track(Call& call);

  /// The worker that a call may go to at once, if that seems to be idle. It may be null.
  Worker* idle_worker(std::optional<unsigned> chosen) {
    if (inherited() || backlog_.waiting()) return nullptr;
    const std::span<Worker* const> all = workers();
    if (chosen) return *chosen < all.size() ? all[*chosen] : nullptr;
    return all.size() == 1 ? all[0] : least_busy(1);
  }

  /// Polls once for the call, and says whether it has ended.
  bool poll(Call& call) {
    if (call.has_ended()) return true;
    if (Worker* worker = call.worker.load(std::memory_order_acquire)) {
      worker->poll(&call);
    } else {
      poll_all();
    }
    return call.has_ended();
  }

  /// False if the deadline came first.
  bool wait(Call& call, rdmalib::Deadline deadline, rdmalib::Backoff backoff = {});

  /// Returns once one of them has ended.
  void wait_for_any(std::span<Future> futures);

  /// Ends the call, or sets about it. Unless `even_in_flight`, leaves one that has been sent.
  void abort(Call& call, ErrorCode verdict, bool even_in_flight);

  /// Leaves `future` empty, unless it throws.
  void then(Future& future, std::function<void(Future)> callback);

  /// Throws Error in a forked child.
  void check_process() const {
    if (process_.inherited()) throw_inherited();
  }
  [[nodiscard]] bool inherited() const { return process_.inherited(); }
  static bool has_ended(const Future& future) { return future.call_->has_ended(); }

  // --- For workers.

  [[nodiscard]] std::span<Worker* const> workers() const {
    const unsigned count = count_.load(std::memory_order_acquire);
    return {table_.load(std::memory_order_acquire), count};
  }
  Backlog& backlog() { return backlog_; }
  Watcher& watcher() { return watcher_; }

  /// Only while some worker has a connection.
  [[nodiscard]] const rdmalib::MemoryPool& pool() const { return *pool_; }  // NOLINT

  /// Hands an ended call, which is in no queue, to whoever waits for it.
  void end(Call& call) {
    call.transfer.clear();
    if (call.status.watched) {
      end_watched(call);
    } else {
      call.ended.store(1, std::memory_order_release);
    }
  }

  // --- For the lease, one thread at a time.

  /// Keeps the first table that it is given. Throws Error if a later one differs.
  void set_functions(const std::vector<std::string>& names);
  [[nodiscard]] std::deque<Callee>& functions() { return functions_; }

  /// The worker at this place, made if need be. Calls reach it once `set_size` includes it.
  Worker& seat(unsigned index);
  void set_size(unsigned count);

  /// After workers have come or gone: calls wait for any worker as long as one may take them, and
  /// otherwise end with this error.
  void review(const Error& if_none);

  /// Thread-safe. Has every worker take replies and send what waits.
  void advance_all(bool wake_promptly = false);

  /// Ends the calls that have not been sent, and all later ones, with this error.
  void refuse_all(const Error& error);

  /// Once every worker is detached.
  void close();

  /// After that, and with no lock held that a callback may want. Thread-safe.
  void finish_callbacks() { callbacks_.finish(); }

 private:
  /// The workers, and those that are retiring or gone.
  [[nodiscard]] std::span<Worker* const> seats() const {
    const unsigned count = seat_count_;
    return {table_.load(), count};
  }
  void poll_all();
  void end_overdue(Call& call);
  void stage_input(Call& call);
  void route(Call& call, const CallOptions& options);
  [[nodiscard]] Worker* least_busy(std::uint32_t load_limit) const;
  bool send_to_free_worker(Call& call);
  void add_to_backlog(Call& call);
  template <class Action>
  bool with_pending(Call& call, Action action);
  template <class Mark>
  bool watch(Call& call, Mark mark);
  void end_watched(Call& call);
  void end_in_backlog(Call& call, Error error);
  void refuse_backlog(const Error& error);
  rdmalib::Deadline expire();
  static void run_callback(Call& call, const Log& log);

  rdmalib::ForkMark process_;
  std::atomic<unsigned> count_{0};
  std::atomic<Worker* const*> table_{nullptr};
  std::optional<rdmalib::MemoryPool> pool_;
  Backlog backlog_;  // Its lock also guards `pool_` for those who hold no worker.

  std::atomic<std::uint32_t> bell_{0};  // A futex that counts the ends of calls that ring it.
  std::deque<Callee> functions_;
  bool has_functions_ = false;
  std::deque<Worker> seats_;
  std::deque<std::vector<Worker*>> tables_;  // Outgrown ones are kept for threads still reading.
  std::atomic<unsigned> seat_count_{0};
  Log log_;
  Callbacks callbacks_;
  Watcher watcher_;
};

}  // namespace rfaas::detail
