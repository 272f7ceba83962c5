#pragma once

#include "common/settings/section.hpp"
#include "rdmalib/transport/settings.hpp"

/// The transports' settings, in a section that has other keys too.
namespace rfaas::settings {

Section::Keys with_transport_keys(Section::Keys keys);

/// Leaves out those that are empty. Throws Error with InvalidSettings.
rdmalib::Settings read_transport_settings(const Section& section);

}  // namespace rfaas::settings
