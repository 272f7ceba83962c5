#include "rfaaslib/calls/watcher.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <vector>

#include "rfaaslib/calls/worker.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

using namespace std::chrono_literals;
using rdmalib::Clock;
using rdmalib::Deadline;
using rdmalib::never;

Watcher::Watcher(std::function<Deadline()> expire) : expire_(std::move(expire)) {}

void Watcher::prepare() {
  const std::lock_guard lock(mutex_);
  if (epoll_ || stopping_) return;
  auto epoll = rdmalib::own(::epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor");
  nudge_ = rdmalib::own(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd");
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.ptr = nullptr}};
  if (::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, nudge_.get(), &event) != 0) {
    rdmalib::throw_errno("watch an eventfd");
  }
  epoll_ = std::move(epoll);
}

void Watcher::start() {
  if (started_) return;
  const std::lock_guard lock(mutex_);
  if (started_ || stopping_) return;
  thread_ = start_thread("rfaas-watcher", [this] { run(); });
  started_ = true;
}

void Watcher::watch(Worker& worker, int descriptor) {
  start();
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.ptr = &worker}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event) != 0 &&
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    rdmalib::throw_errno("watch a connection");
  }
}

void Watcher::forget(int descriptor) {
  if (started_) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

bool Watcher::lower_expiry(Deadline deadline) {
  for (Deadline planned = next_expiry_; deadline < planned;) {
    if (next_expiry_.compare_exchange_weak(planned, deadline)) return true;
  }
  return false;
}

[[gnu::noinline]] void Watcher::bring_forward(Deadline deadline) {
  start();
  const std::lock_guard lock(mutex_);
  if (!stopping_ && lower_expiry(deadline)) ::eventfd_write(nudge_.get(), 1);
}

void Watcher::run() {
  std::array<epoll_event, 64> events{};
  std::vector<Worker*> busy;  // Polled by the user lately: arming them would only slow that down.
  busy.reserve(events.size());
  Deadline revisit = never;
  while (!stopping_) {
    const int timeout = rdmalib::milliseconds_until(std::min(revisit, next_expiry_.load()));
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
    for (const epoll_event& event :
         std::span(events).first(count < 0 ? 0U : static_cast<unsigned>(count))) {
      auto* worker = static_cast<Worker*>(event.data.ptr);
      if (worker != nullptr && worker->visit() && std::ranges::find(busy, worker) == busy.end()) {
        busy.push_back(worker);
      }
    }
    const Deadline now = Clock::now();
    if (now >= revisit) std::erase_if(busy, [](Worker* worker) { return !worker->visit(); });
    if (now >= revisit || revisit == never) revisit = busy.empty() ? never : now + 1ms;
    if (now >= next_expiry_.load()) {
      // A call made during the search either is found by it, or sees this and speaks up.
      next_expiry_ = never;
      lower_expiry(expire_());
    }
  }
}

void Watcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    if (stopping_.exchange(true)) return;
  }
  if (thread_.joinable()) {
    ::eventfd_write(nudge_.get(), 1);
    thread_.join();
  }
  epoll_ = {};
  nudge_ = {};
}

}  // namespace rfaas::detail
