#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "rdmalib/os/clock.hpp"
#include "rdmalib/os/locks.hpp"

namespace rfaas::detail {

/// The thread that replaces a lease's executors, and so may wait for nodes. Thread-safe.
class Supervisor {
 public:
  /// `recover` returns when it wants to run again.
  explicit Supervisor(std::function<rdmalib::Deadline()> recover) : recover_(std::move(recover)) {}

  /// Makes sure that the thread is there before it is needed. Throws Error.
  void start() RFAAS_EXCLUDES(mutex_);

  /// Has `recover` run once more.
  void wake() RFAAS_EXCLUDES(mutex_);

  /// After this `recover` does not run. It must be called before the supervisor is destroyed.
  void stop() RFAAS_EXCLUDES(mutex_);

 private:
  void run() RFAAS_EXCLUDES(mutex_);

  std::function<rdmalib::Deadline()> recover_;
  rdmalib::Mutex mutex_;
  std::condition_variable_any changed_;
  rdmalib::Deadline next_run_ RFAAS_GUARDED_BY(mutex_) = rdmalib::never;
  bool stopped_ RFAAS_GUARDED_BY(mutex_) = false;
  std::thread thread_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace rfaas::detail
