#pragma once

#include <functional>
#include <memory>

#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {

/// The calls of one map that are under way, and how many of them there should be.
class Map {
 public:
  Map(std::shared_ptr<Engine> engine, Callee& callee, const CallOptions& options,
      std::size_t calls);
  Map(const Map&) = delete;
  Map& operator=(const Map&) = delete;

  /// Waits for the calls that are under way. To drop them would stop executors, and their state
  /// with them, for another call's fault.
  ~Map();

  [[nodiscard]] bool finished() const { return started_ == calls_ && pending_ == 0; }
  [[nodiscard]] bool wants_call() const;
  void start(const Input& in, const Output& out);

  /// Waits until a call has ended, and gives `done` all that have.
  void deliver_some(const std::function<void(std::size_t, Future)>& done);

 private:
  Call& next_ended();

  std::shared_ptr<Engine> engine_;
  Callee& callee_;
  CallOptions options_;
  std::size_t calls_;
  std::size_t started_ = 0;
  std::size_t pending_ = 0;  // Started, and not yet delivered.
  std::optional<MapTimeout> timeout_;
  EndedCalls completions_;
  CallList ended_;

  // Once calls prove short, a second one waits in each ring, so that no worker idles for a round
  // trip. A long call would gain nothing there, and a draining node would have to outlast two.
  bool short_calls_ = false;
  std::size_t timed_place_ = 0;  // One call at a time is timed for that.
  std::optional<base::Clock::time_point> timed_since_;
};

}  // namespace rfaas::detail
