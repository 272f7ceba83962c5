#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace rfaas::test {

/// So long that only a hang reaches it, even in an emulated guest on a busy machine.
inline constexpr std::chrono::seconds hang_timeout{60};

/// Whether the condition comes true. It looks less often as time passes, since looking takes CPU
/// time from what is awaited.
template <class Condition>
[[nodiscard]] bool eventually(Condition condition, std::chrono::seconds limit = hang_timeout) {
  using std::chrono::steady_clock;
  const auto start = steady_clock::now();
  while (!condition()) {
    const auto waited = steady_clock::now() - start;
    if (waited > limit) return false;
    std::this_thread::sleep_for(std::clamp<steady_clock::duration>(
        waited / 16, std::chrono::milliseconds(2), std::chrono::milliseconds(50)));
  }
  return true;
}

}  // namespace rfaas::test
