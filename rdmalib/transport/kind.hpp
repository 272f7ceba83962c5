#pragma once

#include <cstdint>

namespace rdmalib {

/// Names a back end. The numbers are on the wire, and are those of rfaas::Transport.
enum class TransportKind : std::uint8_t { Shm = 1, Tcp = 2, Verbs = 3, Fabric = 4 };

}  // namespace rdmalib

/// The back ends, by their folders' names, which are their namespaces' too. Each defines
/// `backend()`, to describe itself (backend.hpp), and `driver()`, to connect (transport.hpp).
#define RFAAS_FOR_EACH_BACKEND(ENTRY) ENTRY(shm) ENTRY(tcp) ENTRY(verbs) ENTRY(fabric)
