#include "rdmalib/transport/fabric/alarm.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

namespace rdmalib::fabric {
namespace {

constexpr base::Clock::duration shortest_nap = std::chrono::microseconds(20);
constexpr base::Clock::duration longest_nap = std::chrono::milliseconds(1);

}  // namespace

Alarm::Alarm(int socket)
    : socket_(socket),
      bell_(make_bell()),
      timer_(base::own(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                       "create a timer")),
      set_(make_wake_set(bell_, EPOLLIN)) {
  add(timer_.get());
}

void Alarm::add(int descriptor) {
  epoll_event event{EPOLLIN, {}};
  if (::epoll_ctl(set_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    base::throw_errno("watch a libfabric endpoint");
  }
}

void Alarm::arm(bool output_pending) {
  eventfd_t rings = 0;
  if (std::exchange(rung_, false)) ::eventfd_read(bell_.get(), &rings);
  if (timing_) set_timer({});
  watch_.update(set_.get(), socket_, output_pending);
  armed_ = true;
}

void Alarm::nap() {
  const base::Clock::time_point now = base::Clock::now();
  if (std::exchange(was_active_, false)) quiet_since_ = now;
  set_timer(std::clamp((now - quiet_since_) / 4, shortest_nap, longest_nap));
}

void Alarm::ring_bell() {
  armed_ = false;
  rung_ = true;
  ring(bell_);
}

/// Setting it also clears it.
void Alarm::set_timer(base::Clock::duration wait) {
  const itimerspec setting{{}, {0, std::chrono::nanoseconds(wait).count()}};
  ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
  timing_ = wait != base::Clock::duration{};
}

}  // namespace rdmalib::fabric
