#pragma once

#include "cli/client_flags.hpp"
#include "cli/doctor/finding.hpp"

namespace rfaas::cli::checks {

/// libfabric's providers and domains here, or those that the flags choose. To have none is a fault
/// only if the flags ask for one.
Finding check_fabric(const ClientFlags& flags);

}  // namespace rfaas::cli::checks
