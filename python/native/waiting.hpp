#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <future>
#include <thread>

#include "python/native/released_gil.hpp"

/// Waits that release the GIL, and that Ctrl-C interrupts.
namespace rfaas::python {

/// How long Python's signal handlers may have to wait.
inline constexpr std::chrono::milliseconds signal_interval{100};

/// Repeats `has_ended(signal_interval)` without the GIL. Throws what a signal's handler raises.
template <class HasEnded>
void wait_interruptibly(HasEnded has_ended) {
  while (true) {
    if (const ReleasedGil released; has_ended(signal_interval)) return;
    if (PyErr_CheckSignals() != 0) nanobind::raise_python_error();
  }
}

/// For an action that cannot be cut short, and that owns all that it uses. If the wait is
/// interrupted, it goes on by itself, and its result is dropped.
template <class Action>
auto run_interruptibly(Action action) {
  std::packaged_task task(std::move(action));
  auto result = task.get_future();
  std::thread thread(std::move(task));
  try {
    wait_interruptibly(
        [&](auto time) { return result.wait_for(time) == std::future_status::ready; });
  } catch (...) {
    thread.detach();
    throw;
  }
  thread.join();
  return result.get();
}

}  // namespace rfaas::python
