#pragma once

#include "rfaas/client.h"
#include "rfaas/client.hpp"

/// From the C API's option structs, which may be null, to the C++ ones. Each throws an Error that
/// names the member that is wrong.
namespace rfaas::c {

Client make_client(const rfaas_client_options* given);
LeaseOptions lease_options(const rfaas_lease_options* given);
CallOptions call_options(const rfaas_call_options* given);

/// Throws unless the time is a number, and not negative.
std::chrono::duration<double> seconds(double time, const char* name);

}  // namespace rfaas::c
