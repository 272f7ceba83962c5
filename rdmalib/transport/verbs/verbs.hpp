#pragma once

#include <memory>
#include <string>

#include "rdmalib/transport/transport.hpp"

/// InfiniBand, RoCE and iWARP: reliable connections, set up by rdma_cm.
namespace rdmalib::verbs {

/// Has rdma-core find and open the devices, which it then keeps. Does nothing if there are none.
void open_devices();

std::unique_ptr<Listener> listen(const std::string& address);

std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token, Deadline deadline,
                                    const std::string& source_address);

}  // namespace rdmalib::verbs
