#pragma once

#include <cstdint>
#include <span>

#include "common/wire/call.hpp"

/// Which core the calling thread runs on.
namespace rfaas::executor {

/// Throws std::system_error.
void pin_to_cpu(std::uint32_t cpu);

/// Moves to a CPU that neither the caller nor one of the other workers is on. Failing that, it
/// shares the caller's rather than a worker's. The thread is not pinned afterwards.
void migrate(wire::Cpu caller, std::span<const wire::Cpu> workers);

}  // namespace rfaas::executor
