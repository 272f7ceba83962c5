#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "base/os/locks.hpp"
#include "rfaaslib/log.hpp"

namespace rfaas::detail {

class Engine;

/// Runs the callback of Lease::on_worker_start, on a thread of its own, for one worker after
/// another. The dispatcher says which.
class Restorer {
 public:
  using Callback = std::function<void(unsigned)>;

  explicit Restorer(Log log) : log_(std::move(log)) {}

  /// Returns once no worker waits for it, and the one before is destroyed. Throws what it threw
  /// first meanwhile, or Error.
  void set_callback(const std::shared_ptr<Engine>& engine, Callback callback)
      RFAAS_EXCLUDES(mutex_);

  /// Once the engine refuses calls. Waits for the thread, unless this is it.
  void finish(Engine& engine) RFAAS_EXCLUDES(mutex_);

 private:
  /// A callback that the thread has yet to take over, or to run for every worker.
  struct Change {
    Callback callback;
    std::promise<std::exception_ptr> done{};
    std::exception_ptr first_failure{};
  };

  void serve(Engine& engine);
  void warn(unsigned worker, const std::exception_ptr& failure) const;

  Log log_;
  base::Mutex mutex_;
  std::thread thread_ RFAAS_GUARDED_BY(mutex_);
  bool may_start_ RFAAS_GUARDED_BY(mutex_) = true;

  // These belong to the holder of the engine's lock.
  std::vector<Change> changes_;
  bool finishing_ = false;
};

}  // namespace rfaas::detail
