#include "rfaaslib/log.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "rdmalib/os/text.hpp"

namespace rfaas::detail {

Log::Log(Sink sink) : shared_(std::make_shared<Shared>()) { shared_->sink = std::move(sink); }

void Log::operator()(LogLevel level, std::string_view line) const noexcept {
  try {
    const std::string text = rdmalib::printable(line);
    const std::lock_guard lock(shared_->mutex);
    if (shared_->sink) {
      shared_->sink(level, text);
    } else if (level != LogLevel::Detail) {
      fmt::print(stderr, "rfaas: {}\n", text);
    }
  } catch (...) {
    // There is nowhere left to report that the log has failed.
  }
}

void Log::close() const {
  Sink last;
  const std::lock_guard lock(shared_->mutex);
  last.swap(shared_->sink);
}

}  // namespace rfaas::detail
