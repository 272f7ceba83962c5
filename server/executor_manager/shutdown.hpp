#pragma once

#include "server/executor_manager/node.hpp"

namespace rfaas::node {

/// Drains the node, and stops the loop as soon as no share is left.
class Shutdown {
 public:
  Shutdown(control::EventLoop& loop, Node& node);

  void begin(std::chrono::milliseconds grace);

  /// The first signal begins it with `grace`, and a second with none.
  void on_signal(std::chrono::milliseconds grace);

 private:
  void stop_if_done();

  control::EventLoop& loop_;
  Node& node_;
  std::optional<base::Deadline> evict_at_;
};

}  // namespace rfaas::node
