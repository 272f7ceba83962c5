#pragma once

#include <cstdint>
#include <span>

#include "common/wire/call.hpp"

/// Which core the calling thread runs on.
namespace rfaas::executor {

/// Throws std::system_error.
void bind_to_cpus(std::span<const std::uint32_t> cpus);

/// Moves to one of these CPUs, unless it is on one or may use none. The thread is not bound
/// afterwards.
void move_among(std::span<const std::uint32_t> cpus);

/// Moves to a CPU that neither the caller nor one of the other workers is on. Failing that, it
/// shares the caller's rather than a worker's. The thread is not bound afterwards.
void migrate(wire::Cpu caller, std::span<const wire::Cpu> workers);

}  // namespace rfaas::executor
