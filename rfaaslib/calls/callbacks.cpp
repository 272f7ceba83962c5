#include "rfaaslib/calls/callbacks.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

Callbacks::Callbacks(std::function<void(Call&)> run) : shared_(std::make_shared<Shared>()) {
  shared_->run = std::move(run);
}

void Callbacks::Shared::serve() {
  std::unique_lock lock(mutex);
  while (true) {
    changed.wait(lock, [this] { return finishing || !calls.empty(); });
    if (calls.empty()) break;
    Call& call = calls.front();
    calls.pop_front();
    lock.unlock();
    run(call);
    lock.lock();
  }
  running = false;
}

void Callbacks::start() {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->running && !shared_->finishing) {
    thread_ = start_thread("rfaas-callbacks", [shared = shared_] { shared->serve(); });
    shared_->running = true;
  }
}

bool Callbacks::push(Call& call) {
  // The callback may drop the last owner of this object before notify_one has returned.
  const std::shared_ptr<Shared> shared = shared_;
  {
    const std::lock_guard lock(shared->mutex);
    if (!shared->running) return false;
    shared->calls.push_back(call);
  }
  shared->changed.notify_one();
  return true;
}

void Callbacks::finish() {
  std::thread thread;
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->finishing = true;
    thread = std::move(thread_);
  }
  if (!thread.joinable()) return;
  shared_->changed.notify_one();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

}  // namespace rfaas::detail
