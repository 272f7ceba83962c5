#pragma once

#include <cstdint>
#include <functional>
#include <thread>

#include "base/os/clock.hpp"

namespace rfaas::detail {

/// A named thread that takes none of the signals sent to the user's program. Throws Error.
std::thread start_thread(const char* name, std::function<void()> body);

/// Sleeps while the atomic 32-bit `word` is `value`, until woken or the deadline. May return for no
/// reason.
void sleep_while(const void* word, std::uint32_t value, base::Deadline deadline);

/// Wakes all that sleep on `word`. It is not read, so its owner may have freed it by now.
void wake_all(const void* word);

}  // namespace rfaas::detail
