#pragma once

#include <filesystem>
#include <optional>

#include "common/program/command_line.hpp"
#include "rdmalib/transport/settings.hpp"
#include "rfaas/client.hpp"

namespace rfaas::cli {

/// Where a program gets its workers, and how it reaches them.
struct ClientFlags {
  std::filesystem::path executors_database;
  std::optional<settings::Address> resource_manager;
  Transport transport = Transport::Auto;
  ClientOptions options;

  [[nodiscard]] bool is_local() const { return executors_database.empty() && !resource_manager; }
  [[nodiscard]] Client connect() const;
};

/// --executors-database, --resource-manager, --key-file, --transport, --verbose and the
/// transports' settings.
program::CommandLine& add_client_flags(program::CommandLine& command_line);

/// With no cluster in the flags, it is the one `in_settings`, or else that of the environment.
/// See read_transport_flags for `in_files`.
ClientFlags read_client_flags(const program::Arguments& arguments,
                              const std::optional<settings::Address>& in_settings = {},
                              std::vector<rdmalib::Settings> in_files = {});

/// The file that a flag names, or an empty path if it was left out. An empty value is wrong usage.
std::filesystem::path file_flag(const program::Arguments& arguments, std::string_view name);

/// Throws unless the file could be written, so that no work is done for a result that cannot be
/// saved.
void check_writable(const std::filesystem::path& file);

/// Rethrows the error, naming --max-output if a larger one would fix it.
[[noreturn]] void throw_with_advice(const Error& error);

}  // namespace rfaas::cli
