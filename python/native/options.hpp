#pragma once

#include "python/native/memory.hpp"
#include "rfaas/client.hpp"

/// Reads the C++ options from Python's keyword arguments, in which times are seconds. These raise
/// TypeError for an unknown name or a value of the wrong type.
namespace rfaas::python {

ClientOptions read_client_options(const nb::dict& given);
LeaseOptions read_lease_options(const nb::dict& given);

/// From a str, bytes or a path, as the operating system has it.
std::string system_text(nb::handle value);

}  // namespace rfaas::python
