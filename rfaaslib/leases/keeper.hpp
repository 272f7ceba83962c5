#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "rdmalib/os/clock.hpp"

namespace rfaas::detail {

/// The thread that mends a lease, and so may wait for nodes. It starts when it is first needed.
class Keeper {
 public:
  /// `mend` returns when it wants to run again.
  explicit Keeper(std::function<rdmalib::Deadline()> mend) : mend_(std::move(mend)) {}

  /// Has `mend` run once more. Thread-safe.
  void wake();

  /// After this `mend` does not run. It must be called before the keeper is destroyed.
  void stop();

 private:
  void run();

  std::function<rdmalib::Deadline()> mend_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace rfaas::detail
