#include "cli/client_flags.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/descriptor.hpp"
#include "common/program/log.hpp"
#include "common/program/transport_flags.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rfaas::cli {
namespace {

void log_everything(LogLevel level, std::string_view line) {
  if (level == LogLevel::Warning) {
    log::warning("{}", line);
  } else {
    log::info("{}", line);
  }
}

Transport read_transport(const program::Arguments& arguments) {
  try {
    return parse_transport(arguments.text("transport").value_or("auto"));
  } catch (const Error& error) {
    throw program::UsageError(fmt::format("--transport: {}", error.what()));
  }
}

}  // namespace

Client ClientFlags::connect() const {
  if (!executors_database.empty()) return Client::from_database(executors_database, options);
  if (resource_manager) return Client::connect(settings::to_string(*resource_manager), options);
  return Client::local(options);
}

program::CommandLine& add_client_flags(program::CommandLine& command_line) {
  command_line.option("transport", "NAME", "auto (the default), " + rdmalib::backend_names())
      .option("executors-database", "FILE", "Lease from these nodes, and not from this machine")
      .option("resource-manager", "HOST:PORT",
              "Lease from this cluster (default: $RFAAS_RESOURCE_MANAGER, if set)")
      .option("key-file", "FILE",
              "The cluster's key (default: $RFAAS_KEY_FILE, or rfaas/key in the XDG config folder)")
      .flag("v,verbose", "Log details, such as why a transport was picked");
  return program::add_transport_flags(command_line);
}

ClientFlags read_client_flags(const program::Arguments& arguments,
                              const std::optional<settings::Address>& in_settings,
                              std::vector<rdmalib::Settings> in_files) {
  arguments.at_most_one_of({"executors-database", "resource-manager"});
  ClientFlags flags{.executors_database = file_flag(arguments, "executors-database"),
                    .resource_manager = arguments.address("resource-manager"),
                    .transport = read_transport(arguments),
                    .options = {.key_file = file_flag(arguments, "key-file")}};
  if (flags.is_local()) {
    flags.resource_manager = in_settings ? in_settings : settings::cluster_of_environment();
  }
  flags.options.transport_settings = program::read_transport_flags(arguments, std::move(in_files));
  if (arguments.has("verbose")) flags.options.log = log_everything;
  return flags;
}

std::filesystem::path file_flag(const program::Arguments& arguments, std::string_view name) {
  const auto value = arguments.text(name);
  if (value && value->empty()) {
    throw program::UsageError(fmt::format("--{} needs the name of a file", name));
  }
  return value.value_or("");
}

void check_writable(const std::filesystem::path& file) {
  std::error_code missing;
  const auto status = std::filesystem::status(file, missing);
  const auto tested = exists(status) ? file : absolute(file).parent_path() / ".";
  const std::string action = "write " + file.string();
  if (is_directory(status)) {
    errno = EISDIR;
    base::throw_errno(action);
  }
  if (::access(tested.c_str(), W_OK) != 0) base::throw_errno(action);
}

void throw_with_advice(const Error& error) {
  if (error.code() != ErrorCode::OutputTooSmall) throw Error(error);
  const std::string advice = error.size_needed() == 0
                                 ? "raise --max-output"
                                 : fmt::format("run it with --max-output {}", error.size_needed());
  throw Error(error.code(), fmt::format("{}; {}", error.what(), advice), error.size_needed());
}

}  // namespace rfaas::cli
