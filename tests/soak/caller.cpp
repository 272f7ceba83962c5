#include "tests/soak/caller.hpp"

#include <fmt/core.h>

#include <latch>
#include <thread>

#include "base/text.hpp"

namespace rfaas::soak {

Timed::Timed(const ClientSlot& slot, Step& step, std::string_view name) : slot_(slot), step_(step) {
  for (std::size_t i = 0; i < step.name.size(); ++i) {
    step.name[i].store(i < name.size() ? name[i] : '\0', std::memory_order_relaxed);
  }
  step.since = Clock::now();
}

Timed::~Timed() {
  const Clock::duration time = elapsed();
  step_.since = Clock::time_point();
  for (Clock::duration longest = board().longest_step; time > longest;) {
    board().longest_step.compare_exchange_weak(longest, time);
  }
}

Clock::duration Timed::elapsed() const {
  const Clock::time_point now = Clock::now();
  return now - std::max(step_.since.load(), slot_.held_until.load());
}

void check_refusal(const Error& error) {
  // An executor that is struck while it loads or connects gives one of the last two.
  constexpr std::array after_faults{ErrorCode::Unreachable, ErrorCode::ExecutorLost,
                                    ErrorCode::LibraryNotLoadable, ErrorCode::TransportUnavailable};
  if (error.code() == ErrorCode::NoCapacity) return;
  if (board().phase != Phase::Before && std::ranges::count(after_faults, error.code()) > 0) return;
  fail(fmt::format("asking for cores gave the unexpected error {}: {}",
                   static_cast<unsigned>(error.code()), error.what()));
}

Caller::Caller(const Settings& settings, ClientSlot& slot, unsigned thread, Lease& lease,
               std::uint64_t seed)
    : settings_(settings),
      slot_(slot),
      step_(slot.steps[thread]),
      lease_(lease),
      pool_(lease.pool()),
      functions_{lease.function("checked"), lease.function("classic")},
      random_(seed),
      next_mishap_(random_.below(1000)) {}

void Caller::run(Clock::time_point until) {
  Clock::time_point provoke_at = Clock::now() + random_.up_to(settings_.peer_timeout);
  do {
    block();
    pipeline();
    map();
    call_back();
    if (board().phase == Phase::Storm && Clock::now() >= provoke_at) {
      provoke();
      provoke_at = Clock::now() + random_.up_to(2 * settings_.peer_timeout);
    }
  } while (Clock::now() < until && board().phase != Phase::After);
}

// --- Calls that should succeed.

void Caller::block() {
  const Timed timed(slot_, step_, "blocking calls");
  Jobs jobs = make_ordinary_jobs(16, pick_options());
  for (const auto& job : jobs) {
    job->judge(
        [&] { return pick_function().execute(job->input(), job->output(), job->options()); });
  }
  retire(std::move(jobs));
}

void Caller::pipeline() {
  const Timed timed(slot_, step_, "pipelined calls");
  Jobs jobs = make_ordinary_jobs(256, pick_options());
  std::vector<Future> calls = start(jobs);
  for (Future& last = calls.back(); !last.wait_for(random_.up_to(2ms));) {
  }
  finish(std::move(jobs), std::move(calls));
}

void Caller::map() {
  const Timed timed(slot_, step_, "a map");
  const CallOptions options = pick_options();
  Jobs jobs = make_ordinary_jobs(256, options);
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  for (const auto& job : jobs) {
    inputs.push_back(job->input());
    outputs.push_back(job->output());
  }
  pick_function().map_each(
      inputs, outputs,
      [&](std::size_t place, Future call) { jobs.at(place)->judge([&] { return call.get(); }); },
      options);
  retire(std::move(jobs));
}

void Caller::call_back() {
  const Timed timed(slot_, step_, "calls with callbacks");
  Jobs jobs = make_ordinary_jobs(64, pick_options());
  const auto pending = std::make_shared<std::latch>(std::ssize(jobs));
  std::vector<Future> calls = start(jobs);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    calls[i].then([&job = *jobs[i], pending](Future call) {
      job.judge([&] { return call.get(); });
      pending->count_down();
    });
  }
  pending->wait();
  retire(std::move(jobs));
}

// --- Mishaps, which also strike the other thread's calls.

void Caller::provoke() {
  constexpr std::array mishaps{&Caller::miss_a_deadline, &Caller::cancel,
                               &Caller::withdraw,        &Caller::drop,
                               &Caller::crash,           &Caller::resize};
  (this->*mishaps[next_mishap_++ % mishaps.size()])();
  ++board().provocations;
}

void Caller::miss_a_deadline() {
  const Timed timed(slot_, step_, "calls with deadlines");
  CallOptions options = pick_options();
  options.timeout = random_.up_to(40ms);
  Jobs jobs = make_jobs(random_.from_one_to(4), {.act = Act::Dawdle, .options = options});
  std::vector<Future> calls = start(jobs);
  finish(std::move(jobs), std::move(calls));
  if (const Clock::duration time = timed.elapsed(); time > settings_.peer_timeout + 2s) {
    fail("a deadline of at most 40 ms was kept only after " + base::format_duration(time));
  }
}

void Caller::cancel() {
  const Timed timed(slot_, step_, "cancelled calls");
  Jobs jobs = make_jobs(
      4, {.act = Act::Dawdle, .options = pick_options(), .cut_short_by = ErrorCode::Cancelled});
  std::vector<Future> calls = start(jobs);
  std::this_thread::sleep_for(random_.up_to(40ms));
  Future& victim = calls[random_.below(calls.size())];
  victim.cancel();
  if (!victim.ready()) fail("a call was still pending after cancel() had returned");
  finish(std::move(jobs), std::move(calls));
}

/// Calls of every size wait behind a slow one, and some are cancelled or time out there.
void Caller::withdraw() {
  const Timed timed(slot_, step_, "withdrawn calls");
  Jobs jobs = make_jobs(2, {.act = Act::Dawdle, .options = {.worker = 0}});
  for (std::size_t left = random_.from_one_to(24); left > 0; --left) {
    CallOptions options{.worker = 0};
    if (random_.one_in(3)) options.timeout = random_.up_to(40ms);
    jobs.push_back(std::make_unique<Job>(
        random_, pool_, Plan{.options = options, .cut_short_by = ErrorCode::Cancelled}));
  }
  std::vector<Future> calls = start(jobs);
  for (Future& call : std::span(calls).subspan(2)) {
    if (random_.one_in(2)) call.cancel();
  }
  finish(std::move(jobs), std::move(calls));
}

void Caller::drop() {
  const Timed timed(slot_, step_, "dropped calls");
  Jobs jobs = make_jobs(3, {.act = Act::Dawdle, .options = pick_options()});
  start(jobs);
  for (const auto& job : jobs) job->abandon();
  retire(std::move(jobs));
}

void Caller::crash() {
  const Timed timed(slot_, step_, "a crashing call");
  Jobs jobs =
      make_jobs(1, {.act = random_.one_in(2) ? Act::Abort : Act::Exit, .options = pick_options()});
  std::vector<Future> calls = start(jobs);
  finish(std::move(jobs), std::move(calls));
}

void Caller::resize() {
  const Timed timed(slot_, step_, "a resize");
  try {
    lease_.resize(random_.from_one_to(3));
  } catch (const Error& error) {
    check_refusal(error);
  }
}

void Caller::release_with_calls_in_flight() {
  const Timed timed(slot_, step_, "a release");
  Jobs jobs = make_jobs(4, {.act = Act::Dawdle, .cut_short_by = ErrorCode::LeaseEnded});
  std::vector<Future> calls = start(jobs);
  std::this_thread::sleep_for(random_.up_to(5ms));
  lease_.release();
  if (!std::ranges::all_of(calls, &Future::ready)) fail("a call outlived its lease's release");
  finish(std::move(jobs), std::move(calls));
}

// --- What they share.

/// Only worker 0 is sure to outlast the other thread's resize.
CallOptions Caller::pick_options() {
  CallOptions options;
  if (random_.one_in(4)) options.worker = 0;
  if (random_.one_in(3)) options.retries = random_.from_one_to(2);
  return options;
}

Caller::Jobs Caller::make_jobs(std::size_t count, const Plan& plan) {
  Jobs jobs(count);
  for (auto& job : jobs) job = std::make_unique<Job>(random_, pool_, plan);
  return jobs;
}

Caller::Jobs Caller::make_ordinary_jobs(std::size_t most, const CallOptions& options) {
  Jobs jobs(1 + random_.below(most));
  for (auto& job : jobs) {
    job = std::make_unique<Job>(random_, pool_,
                                Plan{.act = random_.one_in(1000) ? Act::Throw : Act::Answer,
                                     .options = options,
                                     .tight = random_.one_in(1000)});
  }
  return jobs;
}

const Function& Caller::pick_function() { return functions_[random_.below(functions_.size())]; }

std::vector<Future> Caller::start(const Jobs& jobs) {
  std::vector<Future> calls;
  for (const auto& job : jobs) {
    calls.push_back(pick_function().async(job->input(), job->output(), job->options()));
  }
  return calls;
}

void Caller::finish(Jobs jobs, std::vector<Future> calls) {
  for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i]->judge([&] { return calls[i].get(); });
  retire(std::move(jobs));
}

void Caller::retire(Jobs jobs) {
  constexpr std::size_t quarantine_size = 256;
  // A lease that has lost its node refuses calls at once, and would be asked without pause.
  if (jobs.back()->abandoned()) std::this_thread::sleep_for(10ms);
  for (auto& job : jobs) {
    if (job->abandoned()) quarantine_.push_back(std::move(job));
  }
  while (quarantine_.size() > quarantine_size) quarantine_.pop_front();
}

}  // namespace rfaas::soak
