#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/os/locks.hpp"
#include "common/control/peer.hpp"
#include "rfaaslib/leases/control_thread.hpp"

namespace rfaas::detail {

/// What a wait that a release interrupts throws, and what the lease's calls end with.
Error lease_released();

/// The answer to a request, when it comes. Copies share it.
template <class Reply>
class PendingReply {
 public:
  PendingReply(std::string server, base::Deadline deadline)
      : shared_(std::make_shared<Shared>()), server_(std::move(server)), deadline_(deadline) {}

  void set(control::Outcome<Reply> outcome) const {
    const base::Lock lock(shared_->mutex);
    shared_->outcome = std::move(outcome);
    shared_->changed.notify_all();
  }

  /// Whether `get` would return or throw at once, having waited until `limit` at most.
  [[nodiscard]] bool wait(const std::stop_token& stop, base::Deadline limit) const {
    base::Lock lock(shared_->mutex);
    return shared_->changed.wait_until(
               lock, stop, std::min(limit, deadline_),
               [this]() RFAAS_REQUIRES(shared_->mutex) { return shared_->outcome.has_value(); }) ||
           stop.stop_requested() || limit >= deadline_;
  }

  /// Throws Error.
  Reply get(const std::stop_token& stop = {}) const {
    static_cast<void>(wait(stop, base::never));
    const base::Lock lock(shared_->mutex);
    return reply_in(shared_->outcome, stop);
  }

 private:
  [[nodiscard]] Reply reply_in(const std::optional<control::Outcome<Reply>>& outcome,
                               const std::stop_token& stop) const {
    if (!outcome && stop.stop_requested()) throw lease_released();
    if (!outcome) throw Error(ErrorCode::Unreachable, server_ + " left a request unanswered");
    if (const auto* error = std::get_if<Error>(&*outcome)) throw Error(*error);
    return std::get<Reply>(*outcome);
  }

  struct Shared {
    base::Mutex mutex;
    std::condition_variable_any changed;
    std::optional<control::Outcome<Reply>> outcome RFAAS_GUARDED_BY(mutex);
  };

  std::shared_ptr<Shared> shared_;
  std::string server_;
  base::Deadline deadline_;
};

/// A control connection for threads that wait for their answers. Thread-safe.
class Session {
 public:
  using Opener =
      std::function<std::unique_ptr<control::Peer>(control::EventLoop&, control::PeerHandlers)>;

  /// The handlers run on the control thread, and not after this is destroyed.
  Session(ControlThread& thread, std::string server, std::chrono::milliseconds timeout,
          const Opener& open, control::PeerHandlers handlers);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] bool closed() const { return closed_; }

  /// Once something has been answered.
  [[nodiscard]] std::string remote_address();

  /// Heartbeats find a server that is dead. The answer also has a deadline, for one that lives and
  /// is stuck: `work` is how long the request may rightly take.
  template <class Request>
  PendingReply<typename Request::Reply> ask(Request request, std::chrono::milliseconds work = {}) {
    using Reply = typename Request::Reply;
    const PendingReply<Reply> answer(
        server_, base::after(std::chrono::duration<double>(work) + reply_timeout_));
    thread_.post([peer = peer_, request = std::move(request), answer] {
      if (!*peer) {
        answer.set(Error(ErrorCode::Unreachable, "the connection is closed"));
        return;
      }
      (*peer)->ask(request,
                   [answer](control::Outcome<Reply> outcome) { answer.set(std::move(outcome)); });
    });
    return answer;
  }

  template <class Notice>
  void notify(Notice notice) {
    thread_.post([peer = peer_, notice = std::move(notice)] {
      if (*peer) (*peer)->notify(notice);
    });
  }

 private:
  ControlThread& thread_;
  std::string server_;
  std::chrono::milliseconds reply_timeout_;
  std::atomic<bool> closed_{false};
  std::shared_ptr<std::unique_ptr<control::Peer>> peer_;  // Used on the control thread alone.
};

}  // namespace rfaas::detail
