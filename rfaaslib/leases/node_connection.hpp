#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/os/locks.hpp"
#include "common/wire/node_messages.hpp"
#include "rdmalib/transport/devices.hpp"
#include "rfaas/lease.hpp"
#include "rfaaslib/leases/session.hpp"

namespace rfaas::detail {

/// Hears, on the control thread, what a node says about one executor.
class ExecutorListener {
 public:
  virtual ~ExecutorListener() = default;
  virtual void on_output(const wire::ExecutorOutput& output) = 0;
  virtual void on_withdrawn(const std::vector<wire::Withdrawal>& answers) = 0;
  virtual void on_ended(const wire::ExecutorEnded& report) = 0;
  virtual void on_cancelled(const wire::ShareCancelled& notice) = 0;  ///< Of any share.
  virtual void on_draining() = 0;
  virtual void on_node_lost(const Error& error) = 0;
};

/// The connection to one executor manager, which all of a client's leases there share.
class NodeConnection {
 public:
  struct Description {
    wire::NodeInfo info;
    std::string address;  ///< The IP address at which it was reached.
    bool same_host = false;
  };

  /// Starts to connect. `label` names it in messages.
  NodeConnection(ControlThread& thread, std::string label, std::chrono::milliseconds timeout,
                 const Session::Opener& open);

  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] Session& session() { return session_; }
  [[nodiscard]] bool closed() const { return session_.closed(); }

  /// How often it has said that it is draining. A share is good while this stays the same.
  [[nodiscard]] unsigned drains() const { return drains_; }

  /// Whether `describe` would return or throw at once, having waited until `limit` at most.
  [[nodiscard]] bool answers_by(const std::stop_token& stop, base::Deadline limit) const {
    return info_.wait(stop, limit);
  }

  /// As it was on connecting. Throws Error.
  Description describe(const std::stop_token& stop = {});

  /// What one lease has had to send, the next sends without being asked.
  void note_lacking(const wire::Dependency& dependency);
  [[nodiscard]] bool lacks(const wire::Dependency& dependency);

  void listen(const wire::Id& executor, std::weak_ptr<ExecutorListener> listener);
  void forget(const wire::Id& executor);

 private:
  void on_message(const control::Message& message);
  std::shared_ptr<ExecutorListener> listener_of(const wire::Id& executor);
  std::vector<std::shared_ptr<ExecutorListener>> all_listeners();

  std::string label_;
  std::atomic<unsigned> drains_{0};
  std::optional<Error> close_reason_;  // Why it is about to hang up. For the control thread alone.
  base::Mutex mutex_;
  std::string host_identity_ = rdmalib::host_identity();  // This machine's.
  std::string address_ RFAAS_GUARDED_BY(mutex_);
  std::map<wire::Id, std::weak_ptr<ExecutorListener>> listeners_ RFAAS_GUARDED_BY(mutex_);
  std::set<wire::Blob> lacking_ RFAAS_GUARDED_BY(mutex_);  // By their builds' ids.
  Session session_;                                        // After all that its handlers use.
  PendingReply<wire::NodeInfo> info_;
};

}  // namespace rfaas::detail
