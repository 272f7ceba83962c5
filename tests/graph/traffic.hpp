#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "tests/graph/task_library.hpp"

namespace tasks {

template <class Visit>
void for_each_socket(Visit visit) {
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) visit(descriptor, info);
  }
}

inline Traffic traffic_of_this_process() {
  Traffic all{};
  for_each_socket([&](int /*descriptor*/, const tcp_info& info) {
    all.sent += info.tcpi_bytes_acked;
    all.received += info.tcpi_bytes_received;
  });
  return all;
}

}  // namespace tasks
