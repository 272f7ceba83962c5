#pragma once

#include <deque>
#include <memory>

#include "common/control/peer.hpp"

namespace rfaas::node {

/// One connection. Shares and executors hold it weakly: they outlive it for as long as it takes to
/// end their processes.
struct ClientConnection {
  ClientConnection(control::EventLoop& loop, std::unique_ptr<control::Peer> connection)
      : peer(std::move(connection)), key_check(loop) {}

  std::unique_ptr<control::Peer> peer;
  control::Timer key_check;

  /// The shares that ended last, for a Release that comes again or after an eviction.
  std::deque<std::pair<wire::Id, wire::UsageFigures>> ended_shares;
};

}  // namespace rfaas::node
