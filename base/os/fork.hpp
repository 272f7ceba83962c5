#pragma once

#include <pthread.h>

#include <atomic>

namespace base {

/// Remembers the process that made it, so that an object can tell, with no system call, that it is
/// a forked child's copy and must leave alone what it shares with the parent.
class ForkMark {
 public:
  ForkMark() {
    [[maybe_unused]] static const int installed =
        ::pthread_atfork(nullptr, nullptr, [] { forks.fetch_add(1, std::memory_order_relaxed); });
  }

  [[nodiscard]] bool inherited() const { return forks.load(std::memory_order_relaxed) != made_at_; }

 private:
  static inline std::atomic<unsigned> forks{0};

  unsigned made_at_ = forks.load(std::memory_order_relaxed);
};

}  // namespace base
