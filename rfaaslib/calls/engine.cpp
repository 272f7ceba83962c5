// How calls enter the Engine, and what it does outside its lock. progress.cpp has the waiting.

#include "rfaaslib/calls/engine.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

/// A copy of this size takes about as long as waking another thread for it, so anyone makes it.
constexpr std::size_t small_copy = std::size_t{256} << 10;

}  // namespace

Engine::Engine(rdmalib::MemoryPool pool, Log log, base::Clock::duration proof_timeout)
    : epoll_(base::own(::epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")),
      progress_bell_(base::own(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")),
      sleeper_bell_(base::own(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")),
      dispatcher_(epoll_.get(), proof_timeout),
      pool_(std::move(pool)),
      callbacks_(log),
      restorer_(std::move(log)),
      copiers_([this] { copy_large(); }) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u32 = CallSettings::any_worker}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, progress_bell_.get(), &event) != 0) {
    base::throw_errno("watch an eventfd");
  }
}

void Engine::start() {
  const base::Lock lock(thread_mutex_);
  if (stopping_ || progress_thread_.joinable()) return;
  progress_thread_ = start_thread("rfaas-progress", [this] { make_progress(); });
}

// --- Making calls.

Call& Engine::make_record(const std::shared_ptr<Engine>& self, Callee& callee, const Input& in,
                          const Output& out, const CallOptions& options, CallSettings settings) {
  Call& call = take_record();
  if (call.engine != self) call.engine = self;
  call.callee = &callee;
  std::construct_at(&call.state);  // An assignment would copy through the stack, and stall.
  call.settings = settings;
  call.settings.worker = options.worker.value_or(CallSettings::any_worker);
  call.settings.retries = options.retries;
  call.settings.needs_state = options.needs_state;
  call.settings.caller = this_caller.id;
  if (this_caller.restoring == self.get()) [[unlikely]] {
    call.settings.restores = true;
    call.settings.worker = options.worker.value_or(this_caller.restoring_worker);
  }
  call.phase.store(Phase::Queued, std::memory_order_relaxed);
  try {
    call.payload.assign(in, out);
  } catch (...) {
    recycle(call);
    throw;
  }
  call.input_size = call.payload.input.size();
  if (settings.blocking) call.payload.input.keep();
  if (call.payload.needs_examining(options.retries > 0)) self->examine(call);
  return call;
}

[[gnu::noinline]] void Engine::examine(Call& call) {
  try {
    if (!call.payload.examine(call.settings.retries > 0)) return;
    if (const auto pool = this->pool())
      call.payload.stage_input(*pool);  // With none, the call is about to be refused.
  } catch (const std::bad_alloc& error) {
    call.fail(preparation_error(call, error));
  }
}

namespace {

/// For a call that no other thread knows of.
[[gnu::noinline]] void end_unsent(Call& call) {
  if (call.payload.large() != nullptr) call.payload.finish(0);
  call.enter(Phase::Ended);
}

[[noreturn, gnu::noinline]] void refuse_worker(Call& call, unsigned index, unsigned workers) {
  end_unsent(call);
  recycle(call);
  throw_no_such_worker(index, workers);
}

}  // namespace

[[gnu::flatten]] Call& Engine::submit(const std::shared_ptr<Engine>& self, Callee& callee,
                                      const Input& in, const Output& out,
                                      const CallOptions& options, CallSettings settings) {
  self->check_process();
  if (options.timeout) settings.deadline = base::soon_after(*options.timeout);
  this_caller.last_drop = {};
  Call& call = make_record(self, callee, in, out, options, settings);
  if (options.timeout && options.timeout->count() <= 0) [[unlikely]] {
    call.fail(abort_error(call, ErrorCode::Timeout, false));
  }
  const unsigned workers = self->update(
      [&](Dispatcher& dispatcher) {
        const unsigned size = dispatcher.scheduler().size();
        if (options.worker && *options.worker >= size) [[unlikely]] {
          return size;
        }
        dispatcher.submit(call);
        return 0U;
      },
      &call);
  if (workers != 0) refuse_worker(call, *options.worker, workers);
  return call;
}

[[gnu::noinline]] RemoteWorker* Engine::borrow_any_worker() {
  constexpr unsigned most_tried = 16;
  const std::span<RemoteWorker* const> all = workers();
  unsigned& index = this_caller.preferred_worker;
  for (unsigned tried = 0; tried < std::min<std::size_t>(most_tried, all.size()); ++tried) {
    index = index + 1 < all.size() ? index + 1 : 0;
    if (all[index]->lane.is_free() && all[index]->lane.borrow()) return all[index];
  }
  return nullptr;
}

// --- What follows an update.

[[gnu::noinline]] void Engine::unlock_and_do_deferred_work(const Call* own) {
  while (true) {
    hand_over();
    Call* call = dispatcher_.copies().begin(this_caller.may_copy ? small_copy : 0, own);
    if (call != nullptr && call->payload.large()->copy_size > small_copy) {
      stop_polling();
      hand_over();
    }
    const bool comes_back_soon = call != nullptr && call->payload.large()->copy_size <= small_copy;
    const std::size_t deferred = comes_back_soon ? 0 : dispatcher_.copies().defer();
    const Wakeups wakeups = dispatcher_.completions().wakeups().take();
    publish_and_unlock();

    wakeups.wake();
    for (std::size_t i = 0; i < deferred; ++i) {
      if (!copiers_.request()) copy_large();
    }
    if (call == nullptr) return;
    copy(*call);
    lock_.lock();
    dispatcher_.end_copy(*call);
  }
}

/// Stages a call that is Preparing, or copies out the result of one that is Unpacking.
void Engine::copy(Call& call) {
  if (call.current_phase() == Phase::Unpacking) {
    call.payload.finish(call.state.result_size);
    return;
  }
  try {
    call.payload.prepare(pool().value());
  } catch (const std::exception& error) {
    call.fail(preparation_error(call, error));
  }
}

void Engine::copy_large() {
  Call* call = update([](Dispatcher& dispatcher) { return dispatcher.copies().begin_deferred(); });
  if (call == nullptr) return;
  copy(*call);
  update([&](Dispatcher& dispatcher) { dispatcher.end_copy(*call); });
}

// --- The lease's shape.

void Engine::resize(unsigned workers) {
  update([&](Dispatcher& dispatcher) {
    if (tables_.empty() || tables_.back().size() < workers) {
      tables_.emplace_back(tables_.empty() ? std::vector<RemoteWorker*>() : tables_.back());
      tables_.back().resize(2 * std::size_t{workers});
      table_ = tables_.back().data();
    }
    for (unsigned index = 0; index < workers; ++index) {
      RemoteWorker*& entry = tables_.back()[index];
      if (entry == nullptr) entry = &dispatcher.worker(index);
    }
    dispatcher.resize(workers);
    size_ = workers;
  });
}

void Engine::close() {
  while (update([](Dispatcher& dispatcher) { return !dispatcher.copies().empty(); })) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  copiers_.stop();
  stop_progress();
  // Its destructor writes the rest, which must not happen under the lock.
  update([](Dispatcher& dispatcher) { return dispatcher.trace_into(nullptr); }).reset();
  std::optional<rdmalib::MemoryPool> last;
  const base::Lock lock(lock_);
  last.swap(pool_);
}

}  // namespace rfaas::detail
