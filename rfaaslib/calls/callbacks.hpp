#pragma once

#include <functional>
#include <memory>

#include "rfaaslib/calls/completions.hpp"
#include "rfaaslib/log.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

/// Runs the callbacks of ended calls, in order, on a thread that nothing else depends on: a
/// callback may wait for another call, or release the lease.
class Callbacks {
 public:
  explicit Callbacks(Log log) : log_(std::move(log)) {}

  /// Leaves `future` empty. Throws Error, with `future` as it was, if there is no thread to be had.
  void add(Future& future, std::function<void(Future)> callback) RFAAS_EXCLUDES(thread_.mutex);

  /// Once all the engine's calls have ended. Lets the thread run what it has, and waits for that
  /// unless this is the thread. Later callbacks run on the thread that adds them.
  void finish(Engine& engine) RFAAS_EXCLUDES(thread_.mutex);

 private:
  void serve(Engine& engine);
  void run(Call& call) const;

  Log log_;
  CallbackThread thread_;

  // These belong to the holder of the engine's lock.
  EndedCalls queue_;
  enum class State : std::uint8_t { NoThread, Serving, Finishing } state_ = State::NoThread;
};

}  // namespace rfaas::detail
