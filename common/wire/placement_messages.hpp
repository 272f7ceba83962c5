#pragma once

#include "common/wire/records.hpp"

/// Between a client and a resource manager. The client needs it only to get cores: it claims,
/// renews and releases them at the nodes.
namespace rfaas::wire {

/// Cores that a node has already set aside, to be claimed there with Acquire.
struct Grant {
  Id share{};
  std::string node{};
  std::string host{};
  std::uint16_t port = 0;
  std::uint32_t cores = 0;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.node, self.host, self.port, self.cores);
  }
};

struct Placed {
  static constexpr MessageType type{200};
  std::vector<Grant> grants{};
  static auto fields(auto& self, auto&& visit) { return visit(self.grants); }
};

/// Asks for between `min_cores` and `cores`, for a new lease or more of a running one. Fails with
/// NoCapacity after `wait`.
struct Place {
  static constexpr MessageType type{201};
  using Reply = Placed;
  Id lease{};
  std::uint32_t cores = 0;
  std::uint32_t min_cores = 0;
  std::uint64_t memory_mib_per_core = 0;
  Digest library{};
  std::chrono::milliseconds wait{};
  std::vector<std::string> avoid{};    ///< Nodes that the client could not use.
  std::uint32_t cores_per_worker = 1;  ///< Each grant is a multiple of this.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.lease, self.cores, self.min_cores, self.memory_mib_per_core, self.library,
                 self.wait, self.avoid, self.cores_per_worker);
  }
};

}  // namespace rfaas::wire
