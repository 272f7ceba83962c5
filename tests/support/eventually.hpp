#pragma once

#include <chrono>
#include <thread>

namespace rfaas::test {

/// So long that only a hang reaches it, even in an emulated guest on a busy machine.
inline constexpr std::chrono::seconds patience{60};

/// Whether the condition comes true.
template <class Condition>
[[nodiscard]] bool eventually(Condition condition, std::chrono::seconds limit = patience) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace rfaas::test
