#include "rfaaslib/leases/keeper.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

void Keeper::wake() {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  wanted_ = true;
  if (!thread_.joinable()) thread_ = start_thread("rfaas-keeper", [this] { run(); });
  changed_.notify_one();
}

void Keeper::run() {
  rdmalib::Deadline next = rdmalib::never;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_until(lock, next, [this] { return wanted_ || stopped_; });
    if (stopped_) return;
    wanted_ = false;
    lock.unlock();
    next = mend_();
    lock.lock();
  }
}

void Keeper::stop() {
  std::thread thread;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    thread = std::move(thread_);
  }
  changed_.notify_one();
  if (thread.joinable()) thread.join();
}

}  // namespace rfaas::detail
