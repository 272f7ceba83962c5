#include "rdmalib/transport/backend.hpp"

namespace rdmalib::tcp {

Backend backend() {
  return {.kind = TransportKind::Tcp, .name = "tcp", .needs = Backend::Needs::Nothing, .rank = 100};
}

}  // namespace rdmalib::tcp
