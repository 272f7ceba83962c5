#include "tests/support/expectations.hpp"

#include "tests/support/eventually.hpp"

namespace rfaas::test {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

AssertionResult fails_with(const std::function<void()>& action, ErrorCode code,
                           std::initializer_list<std::string_view> words) {
  try {
    action();
    return AssertionFailure() << "it did not fail";
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return AssertionFailure() << "code " << to_string(error.code()) << ": " << message;
    }
    for (const std::string_view word : words) {
      if (message.find(word) != std::string_view::npos) continue;
      return AssertionFailure() << "no \"" << word << "\" in: " << message;
    }
    return AssertionSuccess();
  }
}

AssertionResult fails_with(Future call, ErrorCode code,
                           std::initializer_list<std::string_view> words) {
  if (!call.wait_for(hang_timeout)) return AssertionFailure() << "the call did not end";
  return fails_with([&] { call.get(); }, code, words);
}

std::function<void(LogLevel, std::string_view)> LogBook::sink() {
  return [this](LogLevel level, std::string_view line) {
    const std::lock_guard lock(mutex_);
    lines_.emplace_back(level, line);
  };
}

std::string LogBook::text(LogLevel level) {
  const std::lock_guard lock(mutex_);
  std::string all;
  for (const auto& [its_level, line] : lines_) {
    if (its_level == level) all += line + "\n";
  }
  return all;
}

bool LogBook::gets(LogLevel level, std::string_view words) {
  return eventually([&] { return text(level).find(words) != std::string::npos; });
}

}  // namespace rfaas::test
