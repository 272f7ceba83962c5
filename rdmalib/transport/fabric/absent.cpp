// Stands in for the transport in a build without libfabric.

#include "rdmalib/transport/fabric/fabric.hpp"

namespace rdmalib::fabric {
namespace {

[[noreturn]] void throw_absent() {
  throw TransportError(TransportError::Cause::Unavailable,
                       "rFaaS was built without libfabric (install its development files, and "
                       "build again with RFAAS_FABRIC on)");
}

}  // namespace

std::vector<DomainInfo> devices(const Choice& /*choice*/) { throw_absent(); }

Driver driver() {
  return {[](auto&, auto&) -> std::unique_ptr<Listener> { throw_absent(); },
          [](auto&, auto&, auto, auto&) -> std::unique_ptr<Connection> { throw_absent(); }};
}

}  // namespace rdmalib::fabric
