#include "rfaaslib/calls/dispatcher.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using rdmalib::Clock;
using rdmalib::Deadline;
using rdmalib::never;

/// Long enough that waking up adds little to a call that outlasts it, and to move the payload.
Clock::duration spin_time(const Call& call) {
  return 500us + std::chrono::nanoseconds(std::min<std::size_t>(call.input_size * 2, 20'000'000));
}

}  // namespace

Dispatcher::Dispatcher(rdmalib::MemoryPool pool, Log log)
    : pool_(std::move(pool)),
      log_(std::move(log)),
      callbacks_([log = log_](Call& call) { run_callback(call, log); }),
      watcher_([this] { return expire(); }) {}

// --- Making calls.

Call& Dispatcher::make_record(const std::shared_ptr<Dispatcher>& self, Callee& callee,
                              const Input& in, const Output& out, const CallOptions& options,
                              Manner manner) {
  Call& call = take_call_record();
  if (call.dispatcher != self) call.dispatcher = self;
  call.callee = &callee;
  call.status = {.retries = options.retries, .depth = manner.depth, .attended = manner.attended};
  call.ended.store(0, std::memory_order_relaxed);
  try {
    call.transfer.input.assign(in);
    call.transfer.output.assign(out);
  } catch (...) {
    recycle(call);
    throw;
  }
  call.input_size = call.transfer.input.size();
  if (manner.attended) call.transfer.input.keep();
  return call;
}

Future Dispatcher::track(Call& call) {
  Future future(&call);
  watcher_.wake_by(call.status.deadline);
  return future;
}

[[gnu::flatten]] Future Dispatcher::start(const std::shared_ptr<Dispatcher>& self, Callee& callee,
                                          const Input& in, const Output& out,
                                          const CallOptions& options, Manner manner) {
  self->check_process();
  Call& call = make_record(self, callee, in, out, options, manner);
  try {
    self->route(call, options);
  } catch (...) {
    call.transfer.clear();
    recycle(call);
    throw;
  }
  return self->track(call);
}

/// Throws only before the call is in a queue.
inline void Dispatcher::route(Call& call, const CallOptions& options) {
  const std::span<Worker* const> all = workers();
  if (options.worker && *options.worker >= all.size()) {
    throw_no_such_worker(*options.worker, all.size());
  }
  if (options.timeout) {
    call.status.deadline = rdmalib::soon_after(*options.timeout);
    if (options.timeout->count() <= 0) return end_overdue(call);
  }
  if (call.transfer.input_at_risk(options.retries > 0)) {
    stage_input(call);
    if (call.has_ended()) return;
  }
  if (options.worker) {
    call.status.pinned = true;
    all[*options.worker]->enqueue(call);
  } else if (backlog_.waiting() ||
             !(all.size() == 1 ? all[0]->try_send(call) : send_to_free_worker(call))) {
    add_to_backlog(call);
  }
}

[[gnu::noinline]] void Dispatcher::end_overdue(Call& call) {
  call.error = verdict_error(call, ErrorCode::Timeout);
  end(call);
}

[[gnu::noinline]] void Dispatcher::stage_input(Call& call) {
  const std::optional<rdmalib::MemoryPool> pool = [this] {
    const std::lock_guard lock(backlog_.lock);
    return pool_;
  }();
  try {
    if (pool) call.transfer.stage_input(*pool);  // With none, the call is about to be refused.
  } catch (const std::bad_alloc& error) {
    call.error =
        call_error(call, ErrorCode::OutOfMemory, std::string("was not called: ") + error.what());
    end(call);
  }
}

/// Null unless one has less than that load.
[[gnu::noinline]] Worker* Dispatcher::least_busy(std::uint32_t load_limit) const {
  // A thread keeps to one worker while that is idle: the others can sleep, or serve other threads.
  thread_local std::size_t favourite = 0;
  const std::span<Worker* const> all = workers();
  Worker* best = nullptr;
  std::size_t at = favourite < all.size() ? favourite : 0;
  for (std::size_t looked = 0; looked < all.size() && load_limit > 0; ++looked) {
    if (const std::uint32_t load = all[at]->load(); load < load_limit) {
      load_limit = load;
      best = all[at];
      favourite = at;
    }
    if (++at == all.size()) at = 0;
  }
  return best;
}

[[gnu::noinline]] bool Dispatcher::send_to_free_worker(Call& call) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    Worker* best = least_busy(call.status.depth * Worker::per_slow_call);
    if (best == nullptr) break;
    if (best->try_send(call)) return true;
  }
  return false;
}

[[gnu::noinline]] void Dispatcher::add_to_backlog(Call& call) {
  {
    const std::lock_guard lock(backlog_.lock);
    backlog_.add(backlog_.calls.end(), call);
    if (backlog_.refusal) end_in_backlog(call, *backlog_.refusal);
    if (backlog_.calls.size() != 1) return;
  }
  // A worker may have fallen free just now, and the busy ones need watching from here on.
  advance_all();
}

void Dispatcher::advance_all(bool wake_promptly) {
  for (Worker* worker : workers()) worker->advance(wake_promptly);
}

// --- Waiting for them.

/// Unless the call has ended, runs `action` with its worker, or null, under the lock of its queue.
template <class Action>
bool Dispatcher::with_pending(Call& call, Action action) {
  while (!call.has_ended()) {
    Worker* worker = call.worker.load(std::memory_order_acquire);
    const std::lock_guard lock(worker != nullptr ? worker->lock() : backlog_.lock);
    if (call.worker.load(std::memory_order_acquire) != worker || call.has_ended()) continue;
    action(worker);
    return true;
  }
  return false;
}

/// Sees to it that the call ends with nobody polling. `mark` says whom that is to wake, and runs
/// only if the call is still pending.
template <class Mark>
bool Dispatcher::watch(Call& call, Mark mark) {
  bool in_backlog = false;
  const bool pending = with_pending(call, [&](Worker* worker) {
    mark();
    if (worker != nullptr) {
      worker->watch(call);
    } else {
      in_backlog = !std::exchange(call.status.watched, true) && &backlog_.calls.front() == &call;
    }
  });
  if (in_backlog) advance_all(true);
  return pending;
}

void Dispatcher::poll_all() {
  for (Worker* worker : workers()) worker->poll(nullptr);
}

bool Dispatcher::wait(Call& call, Deadline deadline, rdmalib::Backoff backoff) {
  Clock::duration limit = spin_time(call);
  if (deadline != never) limit = std::min(limit, deadline - Clock::now());
  do {
    if (poll(call)) return true;
  } while (backoff.worth_spinning(limit));

  if (Clock::now() < deadline) watch(call, [] {});
  while (!call.has_ended() && Clock::now() < deadline) sleep_while(call.ended, 0, deadline);
  return call.has_ended();
}

void Dispatcher::wait_for_any(std::span<Future> futures) {
  const auto one_ended = [&] { return std::ranges::any_of(futures, has_ended); };
  rdmalib::Backoff backoff;
  do {
    poll_all();
    if (one_ended()) return;
  } while (backoff.worth_spinning(100us));

  for (const Future& future : futures) {
    watch(*future.call_, [&] { future.call_->status.rings_bell = true; });
  }
  for (std::uint32_t rung = bell_; !one_ended(); rung = bell_) sleep_while(bell_, rung, never);
}

void Dispatcher::then(Future& future, std::function<void(Future)> callback) {
  callbacks_.start();
  Call& call = *std::exchange(future.call_, nullptr);
  const auto hand_over = [&] {
    call.callback = std::move(callback);
    call.status.has_callback = true;
  };
  if (watch(call, hand_over)) return;
  hand_over();
  if (!callbacks_.push(call)) run_callback(call, log_);
}

void Dispatcher::run_callback(Call& call, const Log& log) {
  const std::function<void(Future)> callback = std::exchange(call.callback, nullptr);
  try {
    callback(Future(&call));
  } catch (const std::exception& error) {
    log(LogLevel::Warning, fmt::format("a completion callback threw: {}", error.what()));
  } catch (...) {
    log(LogLevel::Warning, "a completion callback threw");
  }
}

// --- Ending them.

[[gnu::noinline]] void Dispatcher::end_watched(Call& call) {
  const Call::Status status = call.status;
  const std::atomic<std::uint32_t>* word = &call.ended;
  call.ended.store(1, std::memory_order_release);
  if (status.has_callback) {
    callbacks_.push(call);
  } else {
    wake_all(word);
  }
  if (status.rings_bell) {
    ++bell_;
    wake_all(&bell_);
  }
}

void Dispatcher::end_in_backlog(Call& call, Error error) {
  backlog_.remove(call);
  call.error = std::move(error);
  end(call);
}

void Dispatcher::abort(Call& call, ErrorCode verdict, bool even_in_flight) {
  poll(call);
  with_pending(call, [&](Worker* worker) {
    if (worker == nullptr) {
      end_in_backlog(call, verdict_error(call, verdict));
    } else if (even_in_flight || call.status.id == 0) {
      worker->abort(call, verdict);
    }
  });
}

Deadline Dispatcher::expire() {
  const Deadline now = Clock::now();
  Deadline next = never;
  {
    const std::lock_guard lock(backlog_.lock);
    for (auto at = backlog_.calls.begin(); at != backlog_.calls.end();) {
      Call& call = *at++;
      if (call.status.deadline > now) {
        next = std::min(next, call.status.deadline);
      } else {
        end_in_backlog(call, verdict_error(call, ErrorCode::Timeout));
      }
    }
  }
  for (Worker* worker : seats()) next = std::min(next, worker->expire(now));
  // With very many calls waiting, deadlines are kept less finely than searching for them costs.
  const Deadline done = Clock::now();
  return std::max(next, done + std::min<Clock::duration>(10 * (done - now), 50ms));
}

void Dispatcher::refuse_backlog(const Error& error) {
  const std::lock_guard lock(backlog_.lock);
  backlog_.refusal = error;
  while (!backlog_.calls.empty()) end_in_backlog(backlog_.calls.front(), error);
}

void Dispatcher::refuse_all(const Error& error) {
  refuse_backlog(error);
  for (Worker* worker : seats()) worker->refuse(error);
}

// --- The lease's shape.

void Dispatcher::set_functions(const std::vector<std::string>& names) {
  if (!has_functions_) {
    has_functions_ = true;
    for (const std::string& name : names) {
      Callee& callee = functions_.emplace_back();
      callee.name = name;
      callee.index = static_cast<std::uint32_t>(functions_.size() - 1);
    }
  }
  if (!std::ranges::equal(names, functions_, {}, {}, &Callee::name)) {
    throw Error(ErrorCode::LibraryNotLoadable, "the library's functions differ from node to node");
  }
}

Worker& Dispatcher::seat(unsigned index) {
  while (seats_.size() <= index) {
    const auto count = static_cast<unsigned>(seats_.size());
    if (tables_.empty() || tables_.back().size() == count) {
      std::vector<Worker*> larger = tables_.empty() ? std::vector<Worker*>() : tables_.back();
      larger.resize(2 * std::size_t{count} + 1);
      table_ = tables_.emplace_back(std::move(larger)).data();
    }
    tables_.back()[count] = &seats_.emplace_back(*this, count);
    seat_count_ = count + 1;
  }
  return seats_[index];
}

void Dispatcher::set_size(unsigned count) {
  count_ = count;
  for (Worker* worker : seats()) worker->set_retiring(worker->index() >= count);
  advance_all();
}

void Dispatcher::review(const Error& if_none) {
  if (std::ranges::all_of(workers(), &Worker::refuses)) {
    refuse_backlog(if_none);
    return;
  }
  const std::lock_guard lock(backlog_.lock);
  backlog_.refusal.reset();
}

void Dispatcher::close() {
  watcher_.stop();
  std::optional<rdmalib::MemoryPool> last;
  const std::lock_guard lock(backlog_.lock);
  last.swap(pool_);
}

}  // namespace rfaas::detail
