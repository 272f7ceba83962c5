#pragma once

#include "rdmalib/transport/transport.hpp"

/// The two ways in which a connection begins.
namespace rdmalib::verbs {

/// rdma_cm finds the device, the port and the path from IP addresses.
std::unique_ptr<Listener> listen_through_cm(const std::string& address);
std::unique_ptr<Connection> connect_through_cm(const Endpoint& endpoint, const Token& token,
                                               base::Deadline deadline,
                                               const std::string& source_address,
                                               const Settings& settings);

/// The ends swap their queue pairs' addresses over TCP, so the card needs no IP address.
std::unique_ptr<Listener> listen_directly(const std::string& address, const Card& card,
                                          const Settings& settings);
std::unique_ptr<Connection> connect_directly(const Endpoint& endpoint, const Token& token,
                                             base::Deadline deadline, const Card& card,
                                             const TransportOptions& options);

}  // namespace rdmalib::verbs
