#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "common/wire/executor_messages.hpp"
#include "executor/tasks/mailbox.hpp"

namespace rfaas::executor {

/// Makes a worker's links, each on a thread of its own, since the peer may take its time. The
/// connection, or the reason why there is none, comes to the mailbox. Not thread-safe.
class LinkMaker {
 public:
  LinkMaker(const wire::Load& load, Mailbox& mailbox) : load_(load), mailbox_(mailbox) {}

  /// Listens until one peer has come with the order's token, or its timeout is over. Returns the
  /// address or the failure.
  wire::LinkNews listen(const wire::LinkOrder& order);

  void dial(const wire::LinkOrder& order);

 private:
  using Connect = std::function<std::unique_ptr<rdmalib::Connection>(const std::stop_token&)>;
  struct Attempt {
    std::atomic<bool> over{false};
    std::jthread thread;
  };

  [[nodiscard]] rdmalib::TransportOptions options_for(const wire::LinkOrder& order) const;
  void start(wire::LinkId link, Connect connect);

  const wire::Load& load_;
  Mailbox& mailbox_;
  std::list<Attempt> attempts_;
};

}  // namespace rfaas::executor
