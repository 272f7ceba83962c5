#include "rfaaslib/leases/supervisor.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

void Supervisor::start() {
  const base::Lock lock(mutex_);
  if (!stopped_ && !thread_.joinable())
    thread_ = start_thread("rfaas-supervise", [this] { run(); });
}

void Supervisor::wake() {
  const base::Lock lock(mutex_);
  next_run_ = {};
  changed_.notify_one();
}

void Supervisor::run() {
  base::Lock lock(mutex_);
  while (!stopped_) {
    if (const base::Deadline due = next_run_; base::Clock::now() < due) {
      // Built against glibc before 2.30, the wait overflows on `never` and returns at once.
      changed_.wait_until(lock, std::min(due, base::Clock::now() + std::chrono::hours(1)));
      continue;
    }
    next_run_ = base::never;
    lock.unlock();
    const base::Deadline wanted = recover_();
    lock.lock();
    next_run_ = std::min(next_run_, wanted);
  }
}

void Supervisor::stop() {
  std::thread thread;
  {
    const base::Lock lock(mutex_);
    stopped_ = true;
    thread = std::move(thread_);
  }
  changed_.notify_one();
  if (thread.joinable()) thread.join();
}

}  // namespace rfaas::detail
