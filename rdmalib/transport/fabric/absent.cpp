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

std::vector<Device> devices(const FabricChoice& /*choice*/) { throw_absent(); }

std::unique_ptr<Listener> listen(const std::string& /*address*/, const FabricChoice& /*choice*/) {
  throw_absent();
}

std::unique_ptr<Connection> connect(const Endpoint& /*endpoint*/, const Token& /*token*/,
                                    Deadline /*deadline*/, const std::string& /*source_address*/,
                                    const FabricChoice& /*choice*/) {
  throw_absent();
}

}  // namespace rdmalib::fabric
