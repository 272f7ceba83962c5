#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "common/program/main.hpp"
#include "common/settings/address.hpp"

namespace rfaas::program {

/// What was typed, by a flag's long name or a positional's name. A getter returns nothing if it
/// was left out, and throws a UsageError that names the flag if the value does not fit.
class Arguments {
 public:
  [[nodiscard]] bool has(std::string_view name) const;

  /// The last value, if the flag was repeated.
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;

  template <std::integral T>
  [[nodiscard]] std::optional<T> integer(std::string_view name,
                                         T min = std::numeric_limits<T>::min(),
                                         T max = std::numeric_limits<T>::max()) const {
    constexpr auto widest = std::numeric_limits<std::int64_t>::max();
    const auto value =
        whole_number(name, static_cast<std::int64_t>(min),
                     std::cmp_less(max, widest) ? static_cast<std::int64_t>(max) : widest);
    return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
  }

  /// Bytes, written as 4095, 0xFFF, 4k or 1MiB.
  [[nodiscard]] std::optional<std::uint64_t> size(
      std::string_view name, std::uint64_t min = 0,
      std::uint64_t max = std::numeric_limits<std::uint64_t>::max()) const;

  /// Written in seconds, such as 30 or 0.25, and at most a year. Rounded up.
  [[nodiscard]] std::optional<std::chrono::milliseconds> seconds(
      std::string_view name, std::chrono::milliseconds min = {}) const;

  [[nodiscard]] std::optional<std::string> choice(std::string_view name,
                                                  const std::vector<std::string>& choices) const;

  /// HOST:PORT.
  [[nodiscard]] std::optional<settings::Address> address(std::string_view name) const;

  /// Throws a UsageError if more than one of them was given.
  void at_most_one_of(const std::vector<std::string>& names) const;

 private:
  friend class CommandLine;

  [[nodiscard]] std::optional<std::int64_t> whole_number(std::string_view name, std::int64_t min,
                                                         std::int64_t max) const;

  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

/// Describes a command line, and reads one:
///
///     const Arguments arguments = CommandLine("rfaas run", "Calls a function once.")
///         .positional("LIBRARY", "A shared library")
///         .option("s,size", "SIZE", "Bytes of input")
///         .flag("v,verbose", "Say more")
///         .parse(words);
class CommandLine {
 public:
  CommandLine(std::string program, std::string summary);

  /// `names` is "long", or "s,long" to give it a short name too.
  CommandLine& flag(std::string names, std::string help);
  CommandLine& option(std::string names, std::string value_name, std::string help);

  /// Positionals are named in capitals. Optional ones follow the others, and `rest` comes last.
  CommandLine& positional(std::string name, std::string help);
  CommandLine& optional_positional(std::string name, std::string help);
  CommandLine& rest(std::string name, std::string help);

  /// Throws UsageError, or Answered once it has printed the help or the version.
  [[nodiscard]] Arguments parse(Words words) const;

 private:
  struct Flag {
    std::string names;
    std::string value_name;  ///< Empty if it takes no value.
    std::string help;
  };
  enum class Count : std::uint8_t { One, Optional, Any };
  struct Positional {
    std::string name;
    std::string help;
    Count count;
  };
  class Parser;

  std::string program_;
  std::string summary_;
  std::vector<Flag> flags_;
  std::vector<Positional> positionals_;
};

}  // namespace rfaas::program
