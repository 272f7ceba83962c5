#pragma once

#include <cstdint>
#include <functional>
#include <thread>

#include "base/os/clock.hpp"
#include "base/os/locks.hpp"

namespace rfaas::detail {

/// A named thread that takes none of the signals sent to the user's program. Throws Error.
std::thread start_thread(const char* name, std::function<void()> body);

/// A thread that is started when it is first needed. It runs the user's callbacks, so it may be the
/// one that calls `finish`.
struct CallbackThread {
  /// Forbids a later start. If the thread has been started, calls `ask_to_end` and then joins the
  /// thread, or detaches it if it is the calling one.
  void finish(const std::function<void()>& ask_to_end) RFAAS_EXCLUDES(mutex);

  base::Mutex mutex;
  std::thread handle RFAAS_GUARDED_BY(mutex);
  bool may_start RFAAS_GUARDED_BY(mutex) = true;
};

/// Sleeps while the atomic 32-bit `word` is `value`, until woken or the deadline. May return for no
/// reason.
void sleep_while(const void* word, std::uint32_t value, base::Deadline deadline);

/// Wakes all that sleep on `word`. It is not read, so its owner may have freed it by now.
void wake_all(const void* word);

}  // namespace rfaas::detail
