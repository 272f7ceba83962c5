#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <vector>

#include "rfaaslib/log.hpp"
#include "rfaaslib/threads.hpp"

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
      RFAAS_EXCLUDES(thread_.mutex);

  /// Once the engine refuses calls. Waits for the thread, unless this is it.
  void finish(Engine& engine) RFAAS_EXCLUDES(thread_.mutex);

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
  CallbackThread thread_;

  // These belong to the holder of the engine's lock.
  std::vector<Change> changes_;
  bool finishing_ = false;
};

}  // namespace rfaas::detail
