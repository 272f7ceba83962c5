#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <stdexcept>

#include "common/control/peer.hpp"

namespace rfaas::control::test {

using namespace std::chrono_literals;

/// Runs the loop until `condition` holds. Throws if that takes a minute.
inline void run_until(EventLoop& loop, const std::function<bool()>& condition) {
  const base::Deadline deadline = base::after(60s);
  Timer tick(loop);
  while (!condition()) {
    if (base::Clock::now() > deadline) throw std::runtime_error("the condition never held");
    tick.at(base::after(1ms), [&loop] { loop.stop(); });
    loop.run();
  }
}

template <class Request>
Outcome<typename Request::Reply> await(EventLoop& loop, Peer& peer, const Request& request) {
  std::optional<Outcome<typename Request::Reply>> answer;
  peer.ask(request, [&answer](auto outcome) { answer.emplace(std::move(outcome)); });
  run_until(loop, [&answer] { return answer.has_value(); });
  return std::move(answer).value();
}

inline testing::AssertionResult is_error(const Error& error, ErrorCode code,
                                         std::string_view words) {
  if (error.code() == code && std::string_view(error.what()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << int(error.code()) << ": " << error.what();
}

template <class Reply>
testing::AssertionResult is_error(const Outcome<Reply>& outcome, ErrorCode code,
                                  std::string_view words) {
  if (const auto* error = std::get_if<Error>(&outcome)) return is_error(*error, code, words);
  return testing::AssertionFailure() << "it succeeded";
}

inline testing::AssertionResult throws(const std::function<void()>& action, ErrorCode code,
                                       std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    return is_error(error, code, words);
  }
  return testing::AssertionFailure() << "it succeeded";
}

}  // namespace rfaas::control::test
