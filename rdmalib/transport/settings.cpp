#include "rdmalib/transport/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "base/text.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rdmalib {
namespace {

std::optional<unsigned> whole_number(const std::string& text) {
  unsigned number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

void check_value(const Setting& setting, const std::string& value, std::string_view origin) {
  if (const auto fault = setting.fault_in(value)) {
    throw std::invalid_argument(fmt::format("{} {}", origin, *fault));
  }
}

}  // namespace

std::string Setting::flag() const {
  std::string name(key);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string Setting::variable() const {
  std::string name(key);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::optional<std::string> Setting::fault_in(const std::string& value) const {
  constexpr std::size_t longest = 255;
  std::string wanted;
  if (value.size() > longest) return fmt::format("must have at most {} bytes", longest);
  if (value.find('\0') != std::string::npos) wanted = "text";
  if (const auto number = whole_number(value);
      most != 0 && (!number || *number < least || *number > most)) {
    wanted = fmt::format("a whole number from {} to {}", least, most);
  }
  if (!choices.empty() && std::ranges::count(choices, value) == 0) {
    wanted = fmt::format("{}", fmt::join(choices, " or "));
  }
  if (wanted.empty()) return std::nullopt;
  return fmt::format("must be {}, not '{}'", wanted, base::printable(value));
}

const std::vector<Setting>& all_settings() {
  static const auto* const all = [] {  // Never freed: other threads may outlive main.
    auto* settings = new std::vector<Setting>;
    for (const Backend& backend : backends()) {
      settings->insert(settings->end(), backend.settings.begin(), backend.settings.end());
    }
    return settings;
  }();
  return *all;
}

Settings complete_settings(Settings given, std::string_view prefix) {
  Settings complete;
  std::vector<std::string_view> keys;
  for (const Setting& setting : all_settings()) {
    keys.push_back(setting.key);
    const std::string key(setting.key);
    std::string origin = key;
    std::string value = text_setting(given, key);
    given.erase(key);
    if (value.empty()) {
      origin = fmt::format("{}{}", prefix, setting.variable());
      if (const char* set = ::secure_getenv(origin.c_str())) value = set;
    }
    if (value.empty()) continue;
    check_value(setting, value, origin);
    complete[key] = value;
  }
  if (given.empty()) return complete;
  throw std::invalid_argument(fmt::format("no transport has the setting '{}': there are {}",
                                          base::printable(given.begin()->first),
                                          fmt::join(keys, ", ")));
}

Settings agree_settings(Settings own, const Settings& node, const Settings& client) {
  for (const Setting& setting : all_settings()) {
    const std::string key(setting.key);
    const std::string value = text_setting(node.contains(key) ? node : client, key);
    if (setting.both_ends && !value.empty() && !setting.fault_in(value)) own[key] = value;
  }
  return own;
}

std::string text_setting(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found != settings.end() ? found->second : std::string();
}

std::optional<unsigned> number_setting(const Settings& settings, const std::string& key) {
  return whole_number(text_setting(settings, key));
}

std::string to_string(const Settings& settings) {
  std::string text;
  for (const auto& [key, value] : settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", key, value);
  }
  return base::printable(text);
}

}  // namespace rdmalib
