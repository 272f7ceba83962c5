#pragma once

#include "rfaas/lease.hpp"

namespace rfaas::demo {

/// Measures cold, warm and hot calls on this machine, and prints each beside what the bare machine
/// does. `options` names the sample library and the transport.
void show_latency(const LeaseOptions& options);

}  // namespace rfaas::demo
