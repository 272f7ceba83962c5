#include "rdmalib/transport/fabric/receives.hpp"

#include <rdma/fi_errno.h>

namespace rdmalib::fabric {

Receives::Receives(base::MutableBytes slots, void* descriptor) {
  for (std::uint32_t slot = 0; slot < slots.size() / slot_size; ++slot) {
    receives_.push_back(
        {{{}, Context::receive, slot}, {&slots[slot * slot_size], max_packet_size}, descriptor});
    free_.push_back(slot);
  }
}

std::ptrdiff_t Receives::replenish(fid_ep* endpoint) {
  for (; !free_.empty(); free_.pop_back()) {
    Receive& receive = receives_[free_.back()];
    const auto result = fi_recvv(endpoint, &receive.vector, &receive.descriptor, 1, FI_ADDR_UNSPEC,
                                 &receive.context);
    if (result != 0) return result == -FI_EAGAIN ? 0 : result;
  }
  return 0;
}

}  // namespace rdmalib::fabric
