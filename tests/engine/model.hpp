#pragma once

#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "rfaaslib/leases/recovery.hpp"

namespace rfaas::detail {

/// A lease with the real Scheduler and ExecutorRecovery, whose workers, messages and clock are made
/// up. Each step is one random event, and a broken rule throws std::logic_error.
class Model final : private Scheduler::Driver {
 public:
  struct Faults {
    bool aborts = false;   ///< Timeouts, cancellations and dropped futures.
    bool poison = false;   ///< Calls that always crash their executor.
    bool outside = false;  ///< Executors that are killed, and links that are cut.
  };

  /// A call, and what really happened to it.
  struct Tracked : Call {
    bool poison = false;
    bool needs_preparing = false;
    bool cancelled = false;
    bool has_timeout = false;
    base::Deadline preparing_since{};
    unsigned runs = 0;
    unsigned ends = 0;
  };

  Model(std::uint64_t seed, Faults faults);

  void step();

  /// Goes on with no new calls or faults until every call has ended.
  void drain();

  [[nodiscard]] const std::deque<Tracked>& calls() const { return calls_; }

  /// How often each thing worth testing has come about.
  [[nodiscard]] const std::map<std::string, unsigned>& seen() const { return seen_; }

 private:
  struct Request {
    std::uint64_t number = 0;
    Tracked* call = nullptr;
    bool skip = false;
    bool forgotten = false;
  };

  /// The first `finished` of its requests have a reply on the way.
  struct ModelWorker {
    unsigned executor = 0;
    std::uint32_t place = 0;
    bool retired = false;
    std::deque<Request> requests{};
    std::size_t finished = 0;
    std::uint64_t answered = 0;
    wire::Progress progress{};
    std::uint64_t last_named = 0;  // The sequence of the latest call that named it and ran.
  };

  struct ModelExecutor {
    std::vector<unsigned> workers;
    std::optional<ExecutorRecovery> recovery{};
    bool shares_memory = false;
    bool reachable = true;
    bool connected = true;
    bool told_to_stop = false;
    bool reported = false;
    std::optional<wire::ExecutorEnded> death{};
    std::deque<wire::Withdrawal> asked{};
    std::deque<wire::Withdrawal> answers{};
  };

  base::Deadline now() override { return now_; }
  Offer offer(unsigned index, Call& call) override;
  bool cancel_preparation(Call& call) override;
  void withdraw(unsigned index, std::uint64_t first, std::uint64_t last) override;
  bool forget(Call& call) override;
  void stop_executor(unsigned index) override;
  void end(Call& call) override;

  // What the program does.
  void submit();
  void cancel();
  void resize();

  // What happens by itself.
  void make_progress();
  void finish_preparing();
  void run(ModelWorker& worker);
  void deliver_reply(unsigned index);
  void answer_withdrawal(ModelExecutor& executor);
  void deliver_answer(ModelExecutor& executor);
  void pass_time(base::Clock::duration time);
  void retire_workers();

  void start(ModelExecutor& executor);
  void kill(ModelExecutor& executor, const ModelWorker* culprit);
  void recover(ModelExecutor& executor);
  void check_idle_workers();

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t times) { return below(times) == 0; }

  std::mt19937_64 random_;
  Faults faults_;
  base::Deadline now_;
  base::Deadline held_until_{};
  std::array<Callee, 2> functions_;
  MapTimeout map_;
  std::deque<Tracked> calls_;
  std::size_t pending_ = 0;
  std::vector<Tracked*> preparing_;
  std::vector<ModelWorker> workers_;
  std::vector<ModelExecutor> executors_;
  std::map<std::string, unsigned> seen_;
  Scheduler scheduler_;
};

}  // namespace rfaas::detail
