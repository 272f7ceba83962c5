#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "base/os/clock.hpp"
#include "base/os/locks.hpp"

namespace rfaas::detail {

/// The thread that replaces a lease's executors, and so may wait for nodes. Thread-safe.
class Supervisor {
 public:
  /// `recover` returns when it wants to run again.
  explicit Supervisor(std::function<base::Deadline()> recover) : recover_(std::move(recover)) {}

  /// Makes sure that the thread is there before it is needed. Throws Error.
  void start() RFAAS_EXCLUDES(mutex_);

  /// Has `recover` run once more.
  void wake() RFAAS_EXCLUDES(mutex_);

  /// After this `recover` does not run. It must be called before the supervisor is destroyed.
  void stop() RFAAS_EXCLUDES(mutex_);

 private:
  void run() RFAAS_EXCLUDES(mutex_);

  std::function<base::Deadline()> recover_;
  base::Mutex mutex_;
  std::condition_variable_any changed_;
  base::Deadline next_run_ RFAAS_GUARDED_BY(mutex_) = base::never;
  bool stopped_ RFAAS_GUARDED_BY(mutex_) = false;
  std::thread thread_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace rfaas::detail
