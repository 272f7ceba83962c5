#pragma once

#include "common/wire/node_messages.hpp"
#include "server/executor_manager/client_connection.hpp"
#include "server/executor_manager/files/installer.hpp"
#include "server/executor_manager/spares.hpp"

namespace rfaas::node {

/// What a share gives to one of its executors.
struct Assignment {
  wire::Id id{};
  std::uint64_t request = 0;  ///< The StartExecutor to answer.
  wire::Load load;
  ShareFiles* files = nullptr;  ///< They outlive the executor.
  std::chrono::milliseconds load_timeout{};
  std::chrono::milliseconds peer_timeout{};
  std::uint64_t memory_mib = 0;
};

/// How an executor has ended.
struct ExecutorOutcome {
  KeeperReport report;
  std::string error;  ///< Empty if it was meant to end.
};

/// A process at work for a client, from loading the library to the report of its end.
class ManagedExecutor {
 public:
  /// `on_ended` runs once it is gone, and may destroy it. Throws std::system_error.
  ManagedExecutor(control::EventLoop& loop, Spares& spares, std::weak_ptr<ClientConnection> client,
                  Assignment assignment, std::function<void(const ExecutorOutcome&)> on_ended);

  [[nodiscard]] const wire::Id& id() const { return assignment_.id; }

  /// The first reason counts. `request`, unless it is 0, is answered with Done at the end.
  void stop(wire::ExitReason reason, std::uint64_t request = 0);

  /// Stops it for its client, once it has recorded the backtraces that were asked for.
  void stop(const wire::StopExecutor& order, std::uint64_t request);
  void limit_memory(std::uint64_t mib);

  /// Passes the request on, and later the answer. One that comes out of turn is dropped.
  void withdraw(const wire::WithdrawCalls& request);

  void add_counters(wire::UsageFigures& usage) const;

  /// Adds the CPU time and memory of the process so far, without its descendants', and how busy
  /// it is.
  void add_consumption(wire::UsageFigures& usage, wire::Activity& activity);

 private:
  void use(std::unique_ptr<Process> process);
  void install();
  void send_load();
  void check_load_timeout();
  void loaded(wire::Loaded answer);
  void add_stop_request(std::uint64_t request);
  void handle(const control::Message& message);
  void give_up(wire::ExitReason reason, std::string cause);
  void probe();
  void forward(std::vector<wire::OutputLine> lines) const;
  void finish(const KeeperReport& report);
  bool retry();
  [[nodiscard]] wire::ExecutorEnded explain(const KeeperReport& report) const;
  [[nodiscard]] Error load_failure(const wire::ExecutorEnded& end) const;

  Spares& spares_;
  std::weak_ptr<ClientConnection> client_;
  Assignment assignment_;
  std::function<void(const ExecutorOutcome&)> on_ended_;
  std::unique_ptr<Process> process_;
  std::optional<Installer> installer_;  // Until the files are there.
  bool was_spare_ = false;
  bool loaded_ = false;
  bool withdrawing_ = false;
  bool halting_ = false;
  std::optional<wire::Failure> refusal_;
  std::optional<wire::Obstacle> obstacle_;
  std::optional<wire::ExitReason> stop_reason_;
  std::string stop_cause_;
  std::vector<std::uint64_t> stop_requests_;
  int unanswered_probes_ = 0;
  int silent_intervals_ = 0;
  ActivityMeter meter_;
  control::Timer deadline_;
  control::Timer next_step_;
  control::Timer confinement_;
};

}  // namespace rfaas::node
