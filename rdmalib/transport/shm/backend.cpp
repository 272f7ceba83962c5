#include "rdmalib/transport/backend.hpp"

namespace rdmalib::shm {

Backend backend() {
  return {.kind = TransportKind::Shm, .name = "shm", .needs = Backend::Needs::SameHost, .rank = 0};
}

}  // namespace rdmalib::shm
