#include "common/program/transport_flags.hpp"

#include <fmt/core.h>

namespace rfaas::program {

CommandLine& add_transport_flags(CommandLine& command_line) {
  for (const rdmalib::Setting& setting : rdmalib::all_settings()) {
    command_line.option(setting.flag(), std::string(setting.value_name), std::string(setting.help));
  }
  return command_line;
}

rdmalib::Settings read_transport_flags(const Arguments& arguments,
                                       std::vector<rdmalib::Settings> in_files) {
  rdmalib::Settings settings;
  for (const rdmalib::Setting& setting : rdmalib::all_settings()) {
    const auto value = arguments.text(setting.flag());
    if (!value) continue;
    if (const auto fault = setting.fault_in(*value); fault && !value->empty()) {
      throw UsageError(fmt::format("--{} {}", setting.flag(), *fault));
    }
    settings.emplace(setting.key, *value);
  }
  for (rdmalib::Settings& file : in_files) settings.merge(file);
  try {
    return rdmalib::complete_settings(settings);
  } catch (const std::invalid_argument& error) {
    throw UsageError(error.what());
  }
}

}  // namespace rfaas::program
