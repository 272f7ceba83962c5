#pragma once

#include <cerrno>
#include <mutex>
#include <optional>

#include "tests/verbs/ledger.hpp"

/// What the two halves of the strict card share.
namespace rdmalib::verbs::test {

inline std::mutex mutex;
inline std::optional<Ledger> ledger;

/// Runs `check` under the lock, unless no card exists. Returns what it does, or true.
template <class Check>
bool with_ledger(Check check) {
  const int code = errno;
  const std::scoped_lock lock(mutex);
  bool passed = true;
  if constexpr (std::is_void_v<decltype(check(*ledger))>) {
    if (ledger) check(*ledger);
  } else {
    passed = !ledger || check(*ledger);
  }
  errno = code;
  return passed;
}

template <class Result>
Result invalid(Result result) {
  errno = EINVAL;
  return result;
}

/// rdma-core's inline functions go through a context's tables. These put the card there and take it
/// out again, under the lock. One context is patched at a time.
void patch(ibv_context* context, const Profile& profile);
void unpatch();
const ibv_context* patched_context();

}  // namespace rdmalib::verbs::test
