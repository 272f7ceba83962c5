#pragma once

#include <span>
#include <string>

#include "base/os/descriptor.hpp"

/// Tells apart what the workers of one process print. They share its descriptors, so what a
/// worker's thread writes to stdout or stderr goes to a socket of the manager's instead, with its
/// number.
namespace rfaas::executor {

/// Before the library and its dependencies are loaded, whose paths are `libraries`.
void label_output(base::Descriptor socket, std::span<const std::string> libraries);

/// From now on, what this thread prints is this worker's.
void print_as_worker(std::uint32_t worker);

}  // namespace rfaas::executor
