#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "rfaas/client.hpp"

namespace rfaas::detail {

/// Where a client's messages go. The sink runs on a thread of its own, so that one that blocks, as
/// stderr does behind a pager, stops no heartbeat or deadline. Copies share it. Thread-safe.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  /// With no sink, all but details go to stderr.
  explicit Log(Sink sink);

  void operator()(LogLevel level, std::string_view line) const noexcept;

  [[nodiscard]] bool goes_to_stderr() const { return goes_to_stderr_; }

  /// Waits until the sink has had all lines so far.
  void flush() const;

  /// Flushes, and lets go of the sink and the thread. Copies may linger, and drop their lines.
  void close() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  bool goes_to_stderr_;
};

}  // namespace rfaas::detail
