#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "rfaaslib/calls/call_record.hpp"

namespace rfaas::detail {

/// Runs the callbacks of ended calls, in order, on a thread that nothing else depends on: a
/// callback may wait for another call, or release the lease.
class Callbacks {
 public:
  explicit Callbacks(std::function<void(Call&)> run);
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
  ~Callbacks() { finish(); }

  /// Makes sure that the thread runs, unless `finish` has begun.
  void start();

  /// False if the thread is gone, and then the caller runs the callback.
  bool push(Call& call);

  /// Lets the thread run what it has and end, and waits for that unless this is the thread.
  void finish();

 private:
  struct Shared {
    std::function<void(Call&)> run;
    std::mutex mutex;
    std::condition_variable changed;
    CallQueue calls;
    bool running = false;
    bool finishing = false;

    void serve();
  };

  std::shared_ptr<Shared> shared_;  // The thread may outlive this object.
  std::thread thread_;
};

}  // namespace rfaas::detail
