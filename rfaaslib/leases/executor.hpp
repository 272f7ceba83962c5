#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "rfaaslib/calls/dispatcher.hpp"
#include "rfaaslib/leases/keeper.hpp"
#include "rfaaslib/leases/post_mortem.hpp"
#include "rfaaslib/leases/process.hpp"
#include "rfaaslib/leases/share.hpp"

namespace rfaas::detail {

/// What a lease's executors have in common.
struct LeaseContext {
  ControlThread* control = nullptr;
  ClientOptions client;
  LeaseOptions options;
  Log log;
  std::shared_ptr<Dispatcher> dispatcher;
  std::shared_ptr<Keeper> keeper;
};

/// One executor process as the client sees it, from asking for it until its calls have ended.
/// When it fails, the control thread ends those calls, and the keeper then replaces it.
///
/// The lease calls it from one thread at a time. Its lock is taken before a worker's.
class Executor final : public ExecutorListener, public std::enable_shared_from_this<Executor> {
 public:
  /// Asks the node for a process with a worker for each seat. The seats are in rising order.
  static std::shared_ptr<Executor> start(std::shared_ptr<const LeaseContext> context,
                                         std::shared_ptr<Share> share, std::vector<Worker*> seats);

  Executor(std::shared_ptr<const LeaseContext> context, std::shared_ptr<Share> share,
           std::vector<Worker*> seats);
  ~Executor() override;

  [[nodiscard]] const std::shared_ptr<Share>& share() const { return share_; }
  [[nodiscard]] const std::vector<Worker*>& seats() const { return seats_; }
  [[nodiscard]] Transport transport() const { return transport_; }

  /// The steps to being ready. The first two throw Error.
  void wait_until_loaded(const std::stop_token& stop);
  void connect(const std::stop_token& stop);
  void open();

  /// Whether it is gone, and has no calls any more.
  [[nodiscard]] bool ended();

  /// Ends its calls if it was to be stopped and the node has not said so within the peer timeout.
  /// Returns when to ask again.
  rdmalib::Deadline end_if_overdue();

  /// Whether it crashed soon after loading, with no call to blame.
  [[nodiscard]] bool died_young();

  /// Sends it no more calls, and ends it in good order if it has none in flight.
  void retire_if_idle();

  /// Says goodbye to its workers at `size` and beyond, which have no calls, and gives their cores
  /// back.
  void shed(unsigned size);

  /// For a lease that ends: says goodbye, or has it stopped if it has calls in flight. `finish`
  /// follows when the node has answered the release.
  void begin_release();
  void finish();

  /// Returns once the node has reaped the process, or is lost.
  void stop();

  void on_output(const std::vector<std::string>& lines) override;
  void on_ended(const wire::ExecutorEnded& report) override;
  void on_draining() override;
  void on_node_lost(const Error& error) override;

 private:
  using Connections = std::vector<std::unique_ptr<rdmalib::Connection>>;
  enum class Phase : std::uint8_t { Starting, Open, Stopping, Ended };

  void on_trouble(const std::optional<std::string>& reason);
  bool pause_all();
  void begin_stop();
  bool fence();
  void end_calls();
  void dismiss_all();
  void wait_for_hang_up(const Connections& connections) const;

  std::shared_ptr<const LeaseContext> context_;
  std::shared_ptr<Share> share_;
  Transport transport_;
  wire::Id id_;
  std::optional<Answer<wire::ExecutorStarted>> answer_;
  wire::ExecutorStarted started_;

  std::mutex mutex_;
  Phase phase_ = Phase::Starting;
  std::vector<Worker*> seats_;  // Changed by the lease alone, under the lock.
  Connections connections_;     // Before its workers have them, and after their goodbye.
  ProcessHandle process_;       // If it shares memory with this one.
  PostMortem post_mortem_;
  rdmalib::Clock::time_point opened_;
  rdmalib::Deadline stop_deadline_ = rdmalib::never;
  bool died_young_ = false;
};

}  // namespace rfaas::detail
