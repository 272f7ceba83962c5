#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "rdmalib/os/clock.hpp"

namespace rfaas::detail {

/// A named thread that takes none of the signals sent to the user's program.
std::thread start_thread(const char* name, std::function<void()> body);

/// Sleeps while `word` is `value`, until woken or the deadline. May return for no reason.
void sleep_while(const std::atomic<std::uint32_t>& word, std::uint32_t value,
                 rdmalib::Deadline deadline);

/// Wakes all that sleep on `word`. It is not read, so its owner may have freed it by now.
void wake_all(const std::atomic<std::uint32_t>* word);

}  // namespace rfaas::detail
