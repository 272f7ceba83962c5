#include "rfaaslib/leases/route.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "rdmalib/os/text.hpp"
#include "rdmalib/transport/devices.hpp"

namespace rfaas {
namespace {

constexpr std::array<std::string_view, 5> transport_names{"auto", "shm", "tcp", "verbs", "fabric"};

}  // namespace

std::string_view to_string(Transport transport) {
  const auto index = static_cast<std::size_t>(transport);
  return index < transport_names.size() ? transport_names[index] : "unknown";
}

Transport parse_transport(std::string_view name) {
  const auto* found = std::ranges::find(transport_names, name);
  if (found != transport_names.end())
    return static_cast<Transport>(found - transport_names.begin());
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("there is no transport \"{}\": choose auto, shm, tcp, verbs or fabric",
                          rdmalib::printable(name)));
}

namespace detail {

rdmalib::TransportKind kind_of(Transport transport) {
  switch (transport) {
    case Transport::Shm:
      return rdmalib::TransportKind::Shm;
    case Transport::Tcp:
      return rdmalib::TransportKind::Tcp;
    case Transport::Verbs:
      return rdmalib::TransportKind::Verbs;
    case Transport::Fabric:
      return rdmalib::TransportKind::Fabric;
    default:
      throw Error(ErrorCode::InvalidArgument, "there is no such transport");
  }
}

std::vector<Route> choose_routes(Transport wanted, const wire::NodeInfo& node, bool same_host,
                                 const std::function<bool()>& has_rdma) {
  const auto against_verbs = [&]() -> std::string {
    if (!has_rdma()) return "this machine has no RDMA device with an address and a link that is up";
    if (node.verbs_address.empty()) return "the node does not listen on an RDMA device";
    return {};
  };
  if (wanted != Transport::Auto) {
    std::string obstacle;
    if (wanted == Transport::Shm && !same_host) obstacle = "the node is another host";
    if (wanted == Transport::Verbs) obstacle = against_verbs();
    if (obstacle.empty()) return {{wanted, "it was asked for"}};
    throw Error(ErrorCode::TransportUnavailable,
                fmt::format("cannot use {}: {}", to_string(wanted), obstacle));
  }
  if (same_host) return {{Transport::Shm, "the node is this host"}, {Transport::Tcp, "shm failed"}};
  if (const std::string obstacle = against_verbs(); !obstacle.empty()) {
    return {{Transport::Tcp, "the node is another host, and " + obstacle}};
  }
  return {{Transport::Verbs, "both hosts have an RDMA device"}, {Transport::Tcp, "verbs failed"}};
}

std::vector<Route> choose_routes(Transport wanted, const wire::NodeInfo& node, bool same_host) {
  return choose_routes(wanted, node, same_host, [] {
    return std::ranges::any_of(rdmalib::network_addresses(), [](const auto& address) {
      return address.up && !address.rdma_device.empty();
    });
  });
}

}  // namespace detail
}  // namespace rfaas
