#pragma once

#include <functional>
#include <initializer_list>
#include <memory>

#include "base/os/clock.hpp"

namespace rfaas::control {

/// Boost.Asio behind plain callbacks, so that few files pay for compiling it. Only `post` and
/// `stop` are thread-safe. All else, and the objects made from a loop, belong to the thread that
/// runs it, and are destroyed before it is.
class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// Runs callbacks until `stop`.
  void run();
  void stop();
  void post(std::function<void()> task);

  struct State;
  [[nodiscard]] State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

/// Once it is cancelled, set again or destroyed, its earlier callback never runs. A callback may
/// destroy its own timer.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void at(base::Deadline when, std::function<void()> callback);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Watches a descriptor that it does not own, and that outlives it. Each request fires once, at
/// once if the descriptor is already ready, and never after the watch is destroyed.
class Watch {
 public:
  Watch(EventLoop& loop, int descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void when_readable(std::function<void()> callback);
  void when_writable(std::function<void()> callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Runs `callback` from the loop each time the process gets one of the signals.
class Signals {
 public:
  Signals(EventLoop& loop, std::initializer_list<int> numbers, std::function<void(int)> callback);
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rfaas::control
