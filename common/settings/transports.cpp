#include "common/settings/transports.hpp"

namespace rfaas::settings {

Section::Keys with_transport_keys(Section::Keys keys) {
  for (const rdmalib::Setting& setting : rdmalib::all_settings()) keys.emplace_back(setting.key);
  return keys;
}

rdmalib::Settings read_transport_settings(const Section& section) {
  rdmalib::Settings settings;
  for (const rdmalib::Setting& setting : rdmalib::all_settings()) {
    std::string value;
    if (setting.most == 0) {
      value = section.text(setting.key).value_or("");
    } else if (const auto number = section.integer(setting.key, setting.least, setting.most)) {
      value = std::to_string(*number);
    }
    if (value.empty()) continue;
    if (const auto fault = setting.fault_in(value)) section.fail(setting.key, *fault);
    settings.emplace(setting.key, value);
  }
  return settings;
}

}  // namespace rfaas::settings
