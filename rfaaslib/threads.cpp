#include "rfaaslib/threads.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/signals.hpp"
#include "rfaas/error.hpp"

namespace rfaas::detail {

std::thread start_thread(const char* name, std::function<void()> body) {
  const base::BlockedSignals blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::SystemError,
                fmt::format("cannot start the thread {}: {} (is ulimit -u too low?)", name,
                            error.code().message()));
  }
}

void CallbackThread::finish(const std::function<void()>& ask_to_end) {
  std::thread thread;
  {
    const base::Lock lock(mutex);
    may_start = false;
    thread = std::move(handle);
  }
  if (!thread.joinable()) return;
  ask_to_end();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

void sleep_while(const void* word, std::uint32_t value, base::Deadline deadline) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(deadline.time_since_epoch());
  const timespec until{seconds.count(), (deadline.time_since_epoch() - seconds).count()};
  ::syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
            deadline == base::never ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void wake_all(const void* word) {
  ::syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace rfaas::detail
