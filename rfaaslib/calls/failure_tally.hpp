#pragma once

#include <functional>
#include <utility>

#include "common/wire/node_messages.hpp"

namespace rfaas::detail {

/// Counts the calls that fail, until the lease reports them. Not thread-safe.
class FailureTally {
 public:
  void add(const Error& error) {
    const bool is_first = unreported_.failures.empty();
    ++unreported_.failures[error.code()];
    const std::string_view text = error.what();
    unreported_.last_error = text.substr(0, std::min(text.find('\n'), wire::max_label_size));
    if (is_first && on_first) on_first();
  }

  wire::CallsFailed take() { return std::exchange(unreported_, {}); }

  /// Runs at the first failure since the last report.
  std::function<void()> on_first;

 private:
  wire::CallsFailed unreported_;
};

}  // namespace rfaas::detail
