#pragma once

#include <cstdint>

#include "base/os/descriptor.hpp"

namespace rdmalib {

/// An eventfd, non-blocking and closed on exec.
base::Descriptor make_bell();
void ring(const base::Descriptor& bell);

/// An epoll descriptor that watches the bell for `events`.
base::Descriptor make_wake_set(const base::Descriptor& bell, std::uint32_t events);

/// Keeps a socket in a wake set, watched for input and, while there is any to send, for room for
/// output. It enters the kernel only when that changes.
class SocketWatch {
 public:
  /// The data of the socket's events. The bell's is 0.
  static constexpr std::uint64_t tag = 1;

  /// Throws TransportError.
  void update(int wake_set, int socket, bool output_pending);

 private:
  std::uint32_t events_ = 0;
};

}  // namespace rdmalib
