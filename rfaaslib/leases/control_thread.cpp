#include "rfaaslib/leases/control_thread.hpp"

#include <future>

#include "rfaaslib/calls/caller.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

ControlThread::ControlThread()
    : thread_(start_thread("rfaas-control",
                           [this] {
                             this_caller.may_copy = false;
                             loop_.run();
                           })),
      id_(thread_.get_id()) {}

ControlThread::~ControlThread() {
  post([this] { loop_.stop(); });
  thread_.join();
}

void ControlThread::post_at(base::Deadline when, std::function<void()> task) {
  post([this, when, task = std::move(task)] {
    const auto timer = timers_.emplace(timers_.end(), loop_);
    timer->at(when, [this, timer, task] {
      task();
      timers_.erase(timer);
    });
  });
}

void ControlThread::run(const std::function<void()>& task) {
  if (std::this_thread::get_id() == id_) {
    task();
    return;
  }
  const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
  std::future<void> done = packaged->get_future();
  post([packaged] { (*packaged)(); });
  done.get();
}

}  // namespace rfaas::detail
