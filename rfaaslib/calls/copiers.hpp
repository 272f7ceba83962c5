#pragma once

#include <condition_variable>
#include <functional>
#include <thread>
#include <vector>

#include "base/os/locks.hpp"

namespace rfaas::detail {

/// The threads that make large copies for calls whose own thread is not available. There are as
/// many as have been busy at once, up to a limit, so that a small copy seldom waits for a huge one.
class Copiers {
 public:
  /// `copy` makes one copy, if one is left.
  explicit Copiers(std::function<void()> copy) : copy_(std::move(copy)) {}
  Copiers(const Copiers&) = delete;
  Copiers& operator=(const Copiers&) = delete;
  ~Copiers() { stop(); }

  /// Has `copy` run once more. False if there is no thread to do it.
  bool request() RFAAS_EXCLUDES(mutex_);

  /// Returns once all requests have been met.
  void stop() RFAAS_EXCLUDES(mutex_);

 private:
  void serve() RFAAS_EXCLUDES(mutex_);

  std::function<void()> copy_;
  base::Mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::thread> threads_ RFAAS_GUARDED_BY(mutex_);
  std::size_t requests_ RFAAS_GUARDED_BY(mutex_) = 0;
  std::size_t busy_ RFAAS_GUARDED_BY(mutex_) = 0;
  bool stopping_ RFAAS_GUARDED_BY(mutex_) = false;
};

}  // namespace rfaas::detail
