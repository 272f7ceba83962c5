#include "common/program/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>

#include "base/text.hpp"

namespace rfaas::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("rfaas", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%Y-%m-%d %T.%e %^%l%$: %v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum translate(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

}  // namespace

void set_level(Level level) { logger().set_level(translate(level)); }

void write(Level level, fmt::string_view format, fmt::format_args values) {
  if (!logger().should_log(translate(level))) return;
  const std::string line = base::printable(fmt::vformat(format, values));
  logger().log(translate(level), spdlog::string_view_t(line));
}

}  // namespace rfaas::log
