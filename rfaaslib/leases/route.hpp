#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/wire/node_messages.hpp"
#include "rfaas/lease.hpp"

namespace rfaas::detail {

/// A transport to try for a node, and why.
struct Route {
  Transport transport;
  std::string reason;
};

/// The routes to a node, best first. Throws Error if a transport that was named cannot work.
/// `has_rdma` says whether this machine has a device, and is asked only if that matters.
std::vector<Route> choose_routes(Transport wanted, const wire::NodeInfo& node, bool same_host,
                                 const std::function<bool()>& has_rdma);

/// The same for this process.
std::vector<Route> choose_routes(Transport wanted, const wire::NodeInfo& node, bool same_host);

rdmalib::TransportKind kind_of(Transport transport);

}  // namespace rfaas::detail
