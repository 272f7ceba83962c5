#pragma once

#include <csignal>
#include <numeric>

#include "tests/end_to_end/fixture.hpp"
#include "tests/graph/task_library.hpp"
#include "tests/support/eventually.hpp"

/// The function of that name in task_library.hpp.
#define TASK(lease, name) (lease).function<decltype(tasks::name)>(#name)

namespace rfaas::test {

using tasks::Number;
using tasks::Numbers;

/// So many numbers are lent, and do not travel inside a record.
inline constexpr Number many = 20'000;

inline const LeaseOptions two_processes{.cores = 2, .process_per_worker = true};

inline Numbers counted(Number first, Number count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline Number total_of(Number first, Number count) {
  return count * first + count * (count - 1) / 2;
}

/// By a call that no task holds up.
inline pid_t process_of(const Lease& lease, unsigned worker) {
  return static_cast<pid_t>(TASK(lease, locate).with({.worker = worker})({}).process);
}

/// Returns once the worker has restarted.
inline void kill_worker(const Lease& lease, unsigned worker) {
  const pid_t old = process_of(lease, worker);
  ASSERT_EQ(::kill(old, SIGKILL), 0);
  EXPECT_NE(TASK(lease, locate).with({.worker = worker, .retries = 1})({}).process, old);
}

template <class T>
testing::AssertionResult ref_fails_with(const Ref<T>& ref, ErrorCode code,
                                        std::initializer_list<std::string_view> words = {}) {
  return fails_with([&] { ref.get(); }, code, words);
}

}  // namespace rfaas::test
