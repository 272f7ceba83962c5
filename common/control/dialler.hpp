#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/control/peer.hpp"
#include "common/control/sockets.hpp"

namespace rfaas::control {

/// Resolves a host away from the loop, then tries its addresses in turn, each for its part of the
/// time until `deadline`. `done` runs once, from the loop, and may destroy the dialler.
class Dialler {
 public:
  using Done = std::function<void(Outcome<base::Descriptor>)>;

  Dialler(EventLoop& loop, Address address, base::Deadline deadline, Done done);

 private:
  struct Lookup;

  void start();
  void look_up_name();
  void try_next();
  void check_attempt();
  void finish(Outcome<base::Descriptor> outcome);

  EventLoop& loop_;
  Address address_;
  base::Deadline deadline_;
  Done done_;
  std::shared_ptr<Lookup> lookup_;
  std::vector<SocketAddress> untried_;
  std::string last_failure_ = "it has no address";
  base::Descriptor socket_;
  std::optional<Watch> watch_;
  Timer timer_;
};

}  // namespace rfaas::control
