#include "common/program/command_line.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

// Its regular expressions would be built at every start of every program.
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "base/text.hpp"
#include "common/settings/spelling.hpp"
#include "rfaas/error.hpp"

namespace rfaas::program {
namespace {

std::string as_typed(std::string_view name) {
  const bool positional = !name.empty() && name.front() >= 'A' && name.front() <= 'Z';
  return fmt::format("{}{}", positional ? "" : "--", name);
}

[[noreturn]] void reject(std::string_view name, std::string_view value, std::string_view wanted) {
  throw UsageError(
      fmt::format("{} must be {}, not \"{}\"", as_typed(name), wanted, base::printable(value)));
}

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string long_name(const std::string& names) { return names.substr(names.find(',') + 1); }

/// What cxxopts quotes in one of its messages.
std::string quoted_in(const std::string& message) {
  const std::string open = "\u2018";
  const std::size_t start = message.find(open);
  const std::size_t end = message.rfind("\u2019");
  if (start == std::string::npos || end == std::string::npos) return message;
  return base::printable(message.substr(start + open.size(), end - start - open.size()));
}

std::string with_dashes(const std::string& name) { return (name.size() == 1 ? "-" : "--") + name; }

}  // namespace

bool Arguments::has(std::string_view name) const { return values_.contains(name); }

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second.back());
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::vector<std::string>{} : found->second;
}

std::optional<std::int64_t> Arguments::whole_number(std::string_view name, std::int64_t min,
                                                    std::int64_t max) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const auto number = to_number<std::int64_t>(*typed);
  if (!number || *number < min || *number > max) {
    reject(name, *typed, fmt::format("a whole number from {} to {}", min, max));
  }
  return number;
}

std::optional<std::uint64_t> Arguments::size(std::string_view name, std::uint64_t min,
                                             std::uint64_t max) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  std::uint64_t bytes = 0;
  try {
    bytes = base::parse_size(*typed);
  } catch (const std::invalid_argument&) {
    reject(name, *typed, "a size such as 4095, 0xFFF, 4k or 1MiB");
  }
  if (bytes < min) reject(name, *typed, "at least " + base::format_size(min));
  if (bytes > max) reject(name, *typed, "at most " + base::format_size(max));
  return bytes;
}

std::optional<std::chrono::milliseconds> Arguments::seconds(std::string_view name,
                                                            std::chrono::milliseconds min) const {
  constexpr double year = 365.0 * 24 * 3600;
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const double least = std::chrono::duration<double>(min).count();
  const auto number = to_number<double>(*typed);
  if (!number || std::isnan(*number) || *number < least || *number > year) {
    reject(name, *typed, fmt::format("a number of seconds from {} to {}", least, year));
  }
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(*number)));
}

std::optional<std::string> Arguments::choice(std::string_view name,
                                             const std::vector<std::string>& choices) const {
  auto typed = text(name);
  if (typed && std::ranges::find(choices, *typed) == choices.end()) {
    reject(name, *typed, "one of " + settings::listed(choices));
  }
  return typed;
}

std::optional<settings::Address> Arguments::address(std::string_view name) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  try {
    return settings::parse_address(*typed);
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", as_typed(name), error.what()));
  }
}

void Arguments::at_most_one_of(const std::vector<std::string>& names) const {
  std::vector<std::string> given;
  for (const std::string& name : names) {
    if (has(name)) given.push_back(as_typed(name));
  }
  if (given.size() > 1) throw UsageError("give only one of " + settings::listed(given));
}

class CommandLine::Parser {
 public:
  explicit Parser(const CommandLine& line) : line_(line), options_(line.program_, line.summary_) {
    for (const Flag& flag : line.flags_) {
      if (flag.value_name.empty()) {
        options_.add_options()(flag.names, flag.help);
      } else {
        options_.add_options()(flag.names, flag.help, cxxopts::value<std::string>(),
                               flag.value_name);
      }
    }
    options_.add_options()("h,help", "Print this help")("version", "Print the version");
    options_.set_width(100).custom_help(synopsis());
  }

  Arguments parse(Words words) {
    const cxxopts::ParseResult result = split(words);
    if (result.count("help") + result.count("version") > 0) {
      print(result.count("help") > 0 ? help() : line_.program_ + " " RFAAS_VERSION "\n");
      throw Answered();
    }
    Arguments arguments;
    for (const Flag& flag : line_.flags_) {
      const std::string name = long_name(flag.names);
      if (flag.value_name.empty() && !result[name].as<bool>()) continue;
      for (const cxxopts::KeyValue& given : result.arguments()) {
        if (given.key() == name) arguments.values_[name].push_back(given.value());
      }
    }
    assign_positionals(result.unmatched(), arguments);
    return arguments;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw UsageError(fmt::format("{} (see {} --help)", problem, line_.program_));
  }

  cxxopts::ParseResult split(Words words) {
    std::vector<const char*> argv{line_.program_.c_str()};
    for (const std::string& word : words) argv.push_back(word.c_str());
    try {
      return options_.parse(static_cast<int>(argv.size()), argv.data());
    } catch (const cxxopts::exceptions::no_such_option& error) {
      fail(unknown_flag(quoted_in(error.what())));
    } catch (const cxxopts::exceptions::missing_argument& error) {
      fail(with_dashes(quoted_in(error.what())) + " needs a value");
    } catch (const cxxopts::exceptions::exception& error) {
      fail(fmt::format("cannot make sense of \"{}\"", quoted_in(error.what())));
    }
  }

  [[nodiscard]] std::string unknown_flag(const std::string& typed) const {
    std::vector<std::string> names{"help", "version"};
    for (const Flag& flag : line_.flags_) names.push_back(long_name(flag.names));
    const auto meant = settings::closest(typed, names);
    return fmt::format("there is no flag {}{}", with_dashes(typed),
                       meant ? "; did you mean --" + *meant + "?" : "");
  }

  void assign_positionals(Words words, Arguments& arguments) const {
    for (const Positional& positional : line_.positionals_) {
      if (words.empty()) {
        if (positional.count == Count::One) fail(positional.name + " is missing");
        return;
      }
      const Words taken = positional.count == Count::Any ? words : words.first(1);
      arguments.values_[positional.name].assign(taken.begin(), taken.end());
      words = words.subspan(taken.size());
    }
    if (!words.empty()) fail(fmt::format("\"{}\" is not expected", base::printable(words[0])));
  }

  [[nodiscard]] std::string synopsis() const {
    std::string text = "[OPTION...]";
    for (const auto& [name, help, count] : line_.positionals_) {
      text += count == Count::One ? " " + name
                                  : fmt::format(" [{}{}]", name, count == Count::Any ? "..." : "");
    }
    return text;
  }

  [[nodiscard]] std::string help() const {
    std::string text = options_.help();
    if (!line_.positionals_.empty()) text += '\n';
    for (const Positional& positional : line_.positionals_) {
      text += fmt::format("  {:<12} {}\n", positional.name, positional.help);
    }
    return text;
  }

  const CommandLine& line_;
  cxxopts::Options options_;
};

CommandLine::CommandLine(std::string program, std::string summary)
    : program_(std::move(program)), summary_(std::move(summary)) {}

CommandLine& CommandLine::flag(std::string names, std::string help) {
  return option(std::move(names), {}, std::move(help));
}

CommandLine& CommandLine::option(std::string names, std::string value_name, std::string help) {
  flags_.push_back({std::move(names), std::move(value_name), std::move(help)});
  return *this;
}

CommandLine& CommandLine::positional(std::string name, std::string help) {
  positionals_.push_back({std::move(name), std::move(help), Count::One});
  return *this;
}

CommandLine& CommandLine::optional_positional(std::string name, std::string help) {
  positionals_.push_back({std::move(name), std::move(help), Count::Optional});
  return *this;
}

CommandLine& CommandLine::rest(std::string name, std::string help) {
  positionals_.push_back({std::move(name), std::move(help), Count::Any});
  return *this;
}

Arguments CommandLine::parse(Words words) const { return Parser(*this).parse(words); }

}  // namespace rfaas::program
