#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rdmalib {

/// One thing that a user may tell a back end. It has a key in files, a flag and a variable.
struct Setting {
  std::string_view key;  ///< Such as "verbs_device".
  std::string_view value_name;
  std::string_view help;
  unsigned least = 0;
  unsigned most = 0;  ///< Unless this is 0, the value is a whole number from `least` to it.
  std::vector<std::string_view> choices{};
  bool both_ends = false;  ///< The node's value holds at both ends, or else the client's does.

  [[nodiscard]] std::string flag() const;      ///< "verbs-device"
  [[nodiscard]] std::string variable() const;  ///< "VERBS_DEVICE", which goes after a prefix.

  /// What is wrong with the value, as in "must be ...", or nothing.
  [[nodiscard]] std::optional<std::string> fault_in(const std::string& value) const;
};

/// Values by key.
using Settings = std::map<std::string, std::string>;

/// Those of all back ends.
const std::vector<Setting>& all_settings();

/// Drops empty values, and fills the gaps from the variables that start with `prefix`. Throws
/// std::invalid_argument that names the key or the variable at fault.
Settings complete_settings(Settings given, std::string_view prefix = "RFAAS_");

/// One end's `own`, with the sound values of those that hold at both ends taken from the `node`'s
/// or else the `client`'s.
Settings agree_settings(Settings own, const Settings& node, const Settings& client);

/// Empty if it is not set.
std::string text_setting(const Settings& settings, const std::string& key);
std::optional<unsigned> number_setting(const Settings& settings, const std::string& key);

/// "key=value", with commas in between.
std::string to_string(const Settings& settings);

}  // namespace rdmalib
