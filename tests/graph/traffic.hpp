#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/graph/task_library.hpp"

namespace tasks {

inline Traffic traffic_of_this_process() {
  Traffic all{};
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) continue;
    all.sent += info.tcpi_bytes_acked;
    all.received += info.tcpi_bytes_received;
  }
  return all;
}

}  // namespace tasks
