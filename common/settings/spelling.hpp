#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// For messages about what someone typed.
namespace rfaas::settings {

/// The name that `typed` is most likely a misspelling of, if any is near enough.
std::optional<std::string> closest(std::string_view typed, const std::vector<std::string>& names);

/// "a, b, c", cut short after a screenful.
std::string listed(const std::vector<std::string>& names);

/// In quotes, on one line, and cut short if it is long.
std::string shown(std::string_view typed);

}  // namespace rfaas::settings
