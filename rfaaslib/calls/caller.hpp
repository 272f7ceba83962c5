#pragma once

#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

/// What each thread keeps about its calls, whichever leases they are for.
struct Caller {
  static constexpr std::uint8_t max_ids = 64;

  /// Records for its next calls.
  Call* spares = nullptr;
  std::uint8_t spare_room = 0;  ///< How many more fit. 0 until the first call, and after the last.
  std::uint8_t id = 0;          ///< Its own, unless more than `max_ids` threads make calls.
  enum class Role : std::uint8_t { None, Poller, Competitor };  ///< See Completions for the last.
  Role role = Role::None;  ///< In the engine that it is waiting in.
  bool may_copy = true;    ///< False on a thread that must never be held up.
  unsigned preferred_worker = 0;

  /// The engine for which this thread is running the callback of Lease::on_worker_start, if any.
  const Engine* restoring = nullptr;
  unsigned restoring_worker = 0;  ///< Where its calls go meanwhile, unless they name a worker.

  /// When its latest series of dropped futures began, and when the last of them was dropped.
  base::Clock::time_point dropping_since{};
  base::Clock::time_point last_drop{};
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Caller this_caller;

Call& take_record_slowly();
void recycle_slowly(Call& call) noexcept;

/// Records are reused through each thread's spares, so steady calling allocates nothing.
inline Call& take_record() {
  Caller& caller = this_caller;
  if (caller.spares == nullptr) return take_record_slowly();
  ++caller.spare_room;
  return *std::exchange(caller.spares, caller.spares->next_spare);
}

inline void recycle(Call& call) noexcept {
  Caller& caller = this_caller;
  if (caller.spare_room == 0 || call.error) {
    recycle_slowly(call);
    return;
  }
  --caller.spare_room;
  call.next_spare = std::exchange(caller.spares, &call);
}

}  // namespace rfaas::detail
