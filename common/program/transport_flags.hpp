#pragma once

#include "common/program/command_line.hpp"
#include "rdmalib/transport/settings.hpp"

namespace rfaas::program {

/// A flag for each setting of each transport.
CommandLine& add_transport_flags(CommandLine& command_line);

/// A flag goes before what the files say, an earlier file before a later one, and those before the
/// environment. Throws UsageError.
rdmalib::Settings read_transport_flags(const Arguments& arguments,
                                       std::vector<rdmalib::Settings> in_files = {});

}  // namespace rfaas::program
