#pragma once

#include <functional>
#include <list>
#include <thread>

#include "common/control/event_loop.hpp"

namespace rfaas::detail {

/// Runs a client's control connections and their heartbeats. Nothing on it waits for a peer.
class ControlThread {
 public:
  ControlThread();
  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;

  /// Runs what has been posted, and joins.
  ~ControlThread();

  [[nodiscard]] control::EventLoop& loop() { return loop_; }
  void post(std::function<void()> task) { loop_.post(std::move(task)); }

  /// The task is dropped if the thread ends first.
  void post_at(base::Deadline when, std::function<void()> task);

  /// Runs the task on the thread and waits for it. May be called from there too.
  void run(const std::function<void()>& task);

 private:
  control::EventLoop loop_;
  std::list<control::Timer> timers_;
  std::thread thread_;
  std::thread::id id_;
};

}  // namespace rfaas::detail
