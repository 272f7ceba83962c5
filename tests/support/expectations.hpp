#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <mutex>

#include "rfaas/client.hpp"

/// What a client says when something goes wrong.
namespace rfaas::test {

/// Whether it throws an Error with this code and all these words in its message.
testing::AssertionResult fails_with(const std::function<void()>& action, ErrorCode code,
                                    std::initializer_list<std::string_view> words = {});
testing::AssertionResult fails_with(Future call, ErrorCode code,
                                    std::initializer_list<std::string_view> words = {});

/// Collects what a client logs.
class LogBook {
 public:
  [[nodiscard]] std::function<void(LogLevel, std::string_view)> sink();
  [[nodiscard]] std::string text(LogLevel level);

  /// Whether such a line comes.
  [[nodiscard]] bool gets(LogLevel level, std::string_view words);

 private:
  std::mutex mutex_;
  std::vector<std::pair<LogLevel, std::string>> lines_;
};

}  // namespace rfaas::test
