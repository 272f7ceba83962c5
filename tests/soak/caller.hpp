#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "tests/soak/job.hpp"

namespace rfaas::soak {

/// Shows on the board, while it lives, that a thread is at something that has to end.
class Timed {
 public:
  Timed(const ClientSlot& slot, Step& step, std::string_view name);
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed();

  /// Since it began, or since the client was last stopped.
  [[nodiscard]] Clock::duration elapsed() const;

 private:
  const ClientSlot& slot_;
  Step& step_;
};

/// Fails the run unless a fault, or a full cluster, can explain why no cores were to be had.
void check_refusal(const Error& error);

/// One thread's use of a lease.
class Caller {
 public:
  Caller(const Settings& settings, ClientSlot& slot, unsigned thread, Lease& lease,
         std::uint64_t seed);

  /// Makes calls of every kind until then, or until the storm is over.
  void run(Clock::time_point until);

  void release_with_calls_in_flight();

 private:
  using Jobs = std::vector<std::unique_ptr<Job>>;

  void block();
  void pipeline();
  void map();
  void call_back();

  void provoke();
  void miss_a_deadline();
  void cancel();
  void withdraw();
  void drop();
  void crash();
  void resize();

  CallOptions pick_options();
  Jobs make_jobs(std::size_t count, const Plan& plan);
  Jobs make_ordinary_jobs(std::size_t most, const CallOptions& options);
  const Function& pick_function();
  std::vector<Future> start(const Jobs& jobs);
  void finish(Jobs jobs, std::vector<Future> calls);
  void retire(Jobs jobs);

  const Settings& settings_;
  ClientSlot& slot_;
  Step& step_;
  Lease& lease_;
  rdmalib::MemoryPool pool_;
  std::array<Function, 2> functions_;
  Random random_;
  std::size_t next_mishap_;
  std::deque<std::unique_ptr<Job>> quarantine_;  // Kept a while, so that a late write shows.
};

}  // namespace rfaas::soak
