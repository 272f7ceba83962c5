#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "rfaas/client.hpp"

namespace rfaas::detail {

/// Where a client's messages go. Copies share it. Thread-safe, and it never throws.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  /// With no sink, all but details go to stderr.
  explicit Log(Sink sink);

  void operator()(LogLevel level, std::string_view line) const noexcept;

  /// Lets go of the user's sink, for copies that linger after the client is gone.
  void close() const;

 private:
  struct Shared {
    std::mutex mutex;
    Sink sink;
  };
  std::shared_ptr<Shared> shared_;
};

}  // namespace rfaas::detail
