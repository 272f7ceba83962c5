#pragma once

#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {

/// A blocking call to an idle worker, made with no record and no lock: the caller borrows the
/// worker's lane while it spins for the reply. The moment that anything else happens (the wait
/// grows long, the dispatcher wants the lane, the reply is no result) the call gets its record and
/// carries on as an ordinary one, so every rule about deadlines, retries and failures is written
/// only once.
///
/// It is for a small payload, and for large blocks that the worker has mapped already.
class DirectCall {
 public:
  /// With a `record` it is a TypedCall. If its result is kept, its ended call is left there.
  DirectCall(const std::shared_ptr<Engine>& engine, Callee& callee, const Input& in,
             const Output& out, const CallOptions& options, Future* record = nullptr)
      : engine_(engine), callee_(callee), in_(in), out_(out), options_(options), record_(record) {}

  /// Makes the call, the ordinary way if it must. Returns the bytes of output, or throws Error.
  [[nodiscard]] std::size_t run() const {
    if (base::Backoff::turn_is_over()) [[unlikely]] {
      engine_->end_turn();
    }
    if (!DataAccess::is_block(in_) || !DataAccess::is_block(out_) ||
        (options_.timeout && !(options_.timeout->count() > longest_spin_s))) [[unlikely]] {
      return run_ordinarily(copy());
    }
    if ((DataAccess::block(in_).size() | DataAccess::block(out_).size()) >= wire::copy_limit)
        [[unlikely]] {
      return run_in_place(copy());
    }
    return borrow_and_run<false>();
  }

 private:
  /// A longer timeout cannot run out meanwhile, so a quick call reads no clock for it.
  static constexpr std::chrono::microseconds longest_spin{500};
  static constexpr double longest_spin_s = std::chrono::duration<double>(longest_spin).count();

  template <bool InPlace>
  [[nodiscard]] std::size_t borrow_and_run() const {
    RemoteWorker* worker = engine_->borrow_worker(options_.worker);
    if (worker == nullptr) [[unlikely]] {
      return run_ordinarily(copy());
    }
    if (callee_.has_state | options_.needs_state) [[unlikely]] {
      if (options_.needs_state && worker->has_lost_state.load(std::memory_order_relaxed)) {
        return run_after_giving_back(copy(), *worker);
      }
      worker->note_state();
    }
    base::Bytes reply;
    bool sent = false;
    try {
      sent = send<InPlace>(worker->lane);
      for (unsigned polls = base::Backoff::free_polls(); sent;) {
        reply = worker->lane.connection()->poll();
        if (!reply.empty() || --polls == 0) break;
      }
    } catch (const std::exception& error) {
      return carry_on(copy(), *worker, {}, {}, error.what());
    }
    if (!sent) return run_after_giving_back(copy(), *worker);
    if (reply.empty()) [[unlikely]] {
      return spin_on<InPlace>(copy(), *worker);
    }
    return finish<InPlace>(*worker, reply);
  }

  template <bool InPlace>
  [[gnu::noinline, gnu::flatten]] static std::size_t spin_on(const DirectCall& self,
                                                             RemoteWorker& worker) {
    auto backoff = base::Backoff::after_free_polls();
    base::Bytes reply;
    try {
      while (reply.empty() && !worker.lane.is_asked_for() && backoff.keep_core(longest_spin)) {
        reply = worker.lane.connection()->poll();
      }
    } catch (const std::exception& error) {
      return carry_on(self, worker, backoff, {}, error.what());
    }
    if (reply.empty()) return carry_on(self, worker, backoff, {}, nullptr);
    return self.finish<InPlace>(worker, reply);
  }

  template <bool InPlace>
  [[nodiscard]] std::size_t finish(RemoteWorker& worker, base::Bytes reply) const {
    std::size_t size = 0;
    if (!worker.lane.accept_direct<InPlace>(reply, callee_, DataAccess::block(out_), size))
        [[unlikely]] {
      return carry_on(copy(), worker, {}, reply, nullptr);
    }
    if (!worker.lane.give_back()) [[unlikely]] {
      hand_back(*engine_, worker);
    }
    return size;
  }

  template <bool InPlace>
  bool send(Lane& lane) const {
    if constexpr (InPlace) {
      return lane.send_direct_in_place(operation(), callee_, DataAccess::block(in_),
                                       DataAccess::block(out_));
    }
    lane.send_direct(operation(), callee_, DataAccess::block(in_), DataAccess::block(out_).size());
    return true;
  }

  [[nodiscard]] wire::Operation operation() const {
    return record_ != nullptr ? wire::Operation::TypedCall : wire::Operation::Call;
  }
  std::size_t result_of(Call& call) const;

  // None of these takes this object's address, so `run` need not store it.
  [[nodiscard]] DirectCall copy() const { return {engine_, callee_, in_, out_, options_, record_}; }
  static std::size_t run_in_place(const DirectCall& self);
  static std::size_t run_ordinarily(const DirectCall& self);
  static std::size_t run_after_giving_back(const DirectCall& self, RemoteWorker& worker);
  static std::size_t carry_on(const DirectCall& self, RemoteWorker& worker,
                              const base::Backoff& backoff, base::Bytes reply, const char* failure);
  static void hand_back(Engine& engine, RemoteWorker& worker);

  const std::shared_ptr<Engine>& engine_;
  Callee& callee_;
  const Input& in_;
  const Output& out_;
  const CallOptions& options_;
  Future* record_;
};

}  // namespace rfaas::detail
