#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <memory>

#include "rdmalib/transport/shm/shm_connection.hpp"

namespace rfaas::fuzz {

/// Both ends of a shm connection, made with no handshake.
struct ShmPair {
  ShmPair() {
    auto sockets = base::socket_pair(SOCK_SEQPACKET);
    near = join(std::move(sockets.first), near_end, far_end);
    far = join(std::move(sockets.second), far_end, near_end);
  }

  static std::unique_ptr<rdmalib::Connection> join(base::Descriptor socket,
                                                   rdmalib::shm::LocalEnd& own,
                                                   const rdmalib::shm::LocalEnd& peer) {
    std::array<base::Descriptor, rdmalib::shm::LocalEnd::passed_count> passed;
    std::ranges::transform(peer.passed(), passed.begin(),
                           [](int file) { return base::own(::dup(file), "copy a descriptor"); });
    return std::make_unique<rdmalib::shm::ShmConnection>(std::move(socket), own, passed);
  }

  rdmalib::shm::LocalEnd near_end;
  rdmalib::shm::LocalEnd far_end;
  std::unique_ptr<rdmalib::Connection> near;
  std::unique_ptr<rdmalib::Connection> far;
};

}  // namespace rfaas::fuzz
