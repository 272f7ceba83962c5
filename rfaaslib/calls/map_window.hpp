#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas::detail {

/// The calls of one map that are under way, and how many of them there should be.
class MapWindow {
 public:
  MapWindow(std::shared_ptr<Dispatcher> dispatcher, Callee& callee, const CallOptions& options,
            std::size_t calls)
      : dispatcher_(std::move(dispatcher)), callee_(callee), options_(options), calls_(calls) {}

  [[nodiscard]] bool finished() const { return started_ == calls_ && pending_.empty(); }
  [[nodiscard]] bool wants_call() const;
  void start(const Input& in, const Output& out);

  /// Waits until a call has ended, and gives `done` all that have.
  void hand_over_some(const std::function<void(std::size_t, Future)>& done);
  void wait_for_all();

 private:
  struct Origin {
    std::size_t place;
    rdmalib::Clock::time_point time;
  };

  std::shared_ptr<Dispatcher> dispatcher_;
  Callee& callee_;
  CallOptions options_;
  std::size_t calls_;
  std::size_t started_ = 0;
  std::vector<Future> pending_;
  std::vector<Origin> origins_;  // Of each of those.

  // Once calls prove short, a second one waits in each ring, so that no worker idles for a round
  // trip. A long call would gain nothing there, and a draining node would have to outlast two.
  bool short_calls_ = false;
};

}  // namespace rfaas::detail
