#include "base/os/locks.hpp"

#include <thread>

#include "base/os/backoff.hpp"

namespace base {

void SpinLock::lock_contended() {
  using namespace std::chrono_literals;
  const auto take_if_free = [this] { return !held_.load(std::memory_order_relaxed) && take(); };
  for (Backoff backoff;;) {
    // A thread that is off its core must not keep others from trying.
    ++waiters_;
    bool taken = false;
    do {
      taken = take_if_free();
    } while (!taken && backoff.keep_core(100us));
    --waiters_;
    if (taken) return;
    if (!backoff.worth_spinning(100us)) std::this_thread::sleep_for(50us);
  }
}

}  // namespace base
