#include "common/control/event_loop.hpp"

#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/control/io_context.hpp"

namespace rfaas::control {

namespace asio = boost::asio;
using AsioExecutor = asio::io_context::executor_type;
using Status = boost::system::error_code;

struct EventLoop::State {
  asio::io_context context{1};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  auto keep_running = asio::make_work_guard(state_->context);
  state_->context.run();
  keep_running.reset();
  state_->context.restart();
}

void EventLoop::stop() { state_->context.stop(); }
void EventLoop::post(std::function<void()> task) { asio::post(state_->context, std::move(task)); }

asio::io_context& io_context_of(EventLoop& loop) { return loop.state().context; }

// Asio may have queued a handler by the time that its wait is cancelled. So handlers hold their
// state weakly, and look there for what to run.

struct Timer::State {
  explicit State(EventLoop& loop) : timer(io_context_of(loop)) {}

  asio::basic_waitable_timer<base::Clock, asio::wait_traits<base::Clock>, AsioExecutor> timer;
  std::function<void()> callback;
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop)) {}
Timer::~Timer() = default;

void Timer::at(base::Deadline when, std::function<void()> callback) {
  cancel();
  if (when == base::never) return;
  state_->callback = std::move(callback);
  state_->timer.expires_at(when);
  state_->timer.async_wait(
      [weak = std::weak_ptr(state_), generation = state_->generation](const Status& /*status*/) {
        const auto state = weak.lock();
        if (state && state->generation == generation) std::exchange(state->callback, nullptr)();
      });
}

void Timer::cancel() {
  ++state_->generation;
  state_->callback = nullptr;
  state_->timer.cancel();
}

struct Watch::State {
  using Direction = asio::posix::descriptor_base::wait_type;

  State(EventLoop& loop, int number) : descriptor(io_context_of(loop), number) {}

  static void wait(const std::shared_ptr<State>& self, Direction direction,
                   std::function<void()> State::* slot, std::function<void()> callback) {
    const bool already_waiting = std::exchange((*self).*slot, std::move(callback)) != nullptr;
    if (already_waiting) return;
    self->descriptor.async_wait(direction,
                                [weak = std::weak_ptr(self), slot](const Status& /*status*/) {
                                  const auto state = weak.lock();
                                  if (state) std::exchange((*state).*slot, nullptr)();
                                });
  }

  asio::posix::basic_stream_descriptor<AsioExecutor> descriptor;
  std::function<void()> on_readable;
  std::function<void()> on_writable;
};

Watch::Watch(EventLoop& loop, int descriptor) : state_(std::make_shared<State>(loop, descriptor)) {}
Watch::~Watch() { state_->descriptor.release(); }

void Watch::when_readable(std::function<void()> callback) {
  State::wait(state_, State::Direction::wait_read, &State::on_readable, std::move(callback));
}

void Watch::when_writable(std::function<void()> callback) {
  State::wait(state_, State::Direction::wait_write, &State::on_writable, std::move(callback));
}

struct Signals::State {
  State(EventLoop& loop, std::function<void(int)> on_signal)
      : set(io_context_of(loop)), callback(std::move(on_signal)) {}

  static void wait(const std::shared_ptr<State>& self) {
    self->set.async_wait([weak = std::weak_ptr(self)](const Status& status, int number) {
      const auto state = weak.lock();
      if (!state || status) return;
      wait(state);
      state->callback(number);
    });
  }

  asio::basic_signal_set<AsioExecutor> set;
  std::function<void(int)> callback;
};

Signals::Signals(EventLoop& loop, std::initializer_list<int> numbers,
                 std::function<void(int)> callback)
    : state_(std::make_shared<State>(loop, std::move(callback))) {
  for (const int number : numbers) state_->set.add(number);
  State::wait(state_);
}

Signals::~Signals() = default;

}  // namespace rfaas::control
