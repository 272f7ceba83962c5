#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::detail {

class Worker;

/// The thread that advances a lease's calls while no thread of the user's polls them, and that
/// keeps their deadlines. A lease whose calls all end within their callers' spin never starts it.
class Watcher {
 public:
  /// `expire` ends overdue calls, and returns when to run again.
  explicit Watcher(std::function<rdmalib::Deadline()> expire);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() { stop(); }

  /// Before the first call: makes its descriptors, so that a lack of them fails a lease instead.
  void prepare();

  /// Visits the worker once, when its descriptor is readable.
  void watch(Worker& worker, int descriptor);

  /// Before a watched descriptor is closed.
  void forget(int descriptor);

  /// Runs `expire` at this time or sooner. The call with this deadline is already in a queue.
  void wake_by(rdmalib::Deadline deadline) {
    if (deadline < next_expiry_.load()) bring_forward(deadline);
  }

  /// Joins the thread and closes its descriptors, once no connection is left.
  void stop();

 private:
  void start();
  void run();
  bool lower_expiry(rdmalib::Deadline deadline);
  void bring_forward(rdmalib::Deadline deadline);

  std::function<rdmalib::Deadline()> expire_;
  std::atomic<rdmalib::Deadline> next_expiry_{rdmalib::never};
  std::mutex mutex_;  // For starting and stopping.
  std::atomic<bool> started_{false};
  std::atomic<bool> stopping_{false};
  rdmalib::Descriptor epoll_;
  rdmalib::Descriptor nudge_;
  std::thread thread_;
};

}  // namespace rfaas::detail
