#pragma once

#include "executor/tasks/link_maker.hpp"
#include "executor/tasks/task_context.hpp"
#include "executor/tasks/task_table.hpp"

namespace rfaas::executor {

/// A worker's end of the task graph: it does what the client's records say, and moves values
/// between its table and its links. It runs no function, and is not thread-safe.
class Exchange final : private link::ValueLink::Owner {
 public:
  Exchange(TaskContext& context, std::uint32_t place);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Waits for the client's link.
  wire::LinkNews listen_for_client(const wire::LinkOrder& order) { return maker_.listen(order); }

  // --- Polling. Each returns whether anything has happened.

  bool poll_client();
  bool poll_peers();
  bool poll() {
    const bool any = poll_client();
    return poll_peers() || any;
  }

  /// Prepares the waiter and the bell for a sleep. False if there is something to do instead.
  bool arm(link::LinkWaiter& waiter, const link::Doorbell& bell);

  /// Whether a transfer would stand still while the worker is in a function.
  [[nodiscard]] bool needs_polling() const;

  /// Whether it must be polled after a while, though nothing happens.
  [[nodiscard]] bool awaits_room() const { return shortage_.has_value(); }

  // --- Tasks.

  [[nodiscard]] bool has_ready() const { return table_.has_ready(); }
  [[nodiscard]] std::size_t pending() const { return table_.pending(); }
  void start_next(StartedTask& task) {
    table_.start_next(task);
    running_ = task.id;
    running_since_ = epoch_;
  }

  /// Passes the result on at once. The report waits for `flush_reports`.
  void finish(const link::Value& result, wire::ReportRecord report);
  [[nodiscard]] std::size_t unreported() const { return unreported_; }
  void flush_reports();

  /// Whether any have come since the last reports, so that more reports may bring yet more.
  [[nodiscard]] bool has_new_tasks() const { return has_new_tasks_; }

  /// Memory for a result, or null if the caller is to poll and ask again. Throws OutOfMemory.
  std::shared_ptr<link::Block> allocate_result(std::size_t size) { return find_room(size, true); }

  // --- Sharing cores.

  /// Where this worker runs, which its peers are told.
  void set_cpu(std::uint16_t cpu) { cpu_ = cpu; }

  /// Whether the latest value came from this worker's own CPU, and whether it is the one to move.
  enum class Crowding : std::uint8_t { None, PeerMoves, ThisMoves };
  [[nodiscard]] Crowding crowding() const { return crowding_; }

  /// This worker's CPU, and then those of its peers on this host.
  [[nodiscard]] std::vector<std::uint16_t> busy_cpus() const;

 private:
  struct Peer {
    std::shared_ptr<link::ValueLink> link{};  ///< Null for a neighbour.
    std::uint32_t place = 0;                  ///< Of a neighbour.
    bool same_host = false;
    bool moves = false;  ///< If the two share a core, this worker does.
    bool failure_is_reported = false;
  };

  /// Memory is short, and the client may be about to free some.
  struct Shortage {
    std::uint64_t held = 0;  ///< When it was last asked.
    bool answered = false;
    base::Deadline until{};
  };

  void on_record(link::ValueLink& link, const link::Record& record) override;
  void on_value(wire::ValueId id, link::Value value) override { store(id, value); }
  std::shared_ptr<link::Block> allocate(std::size_t size, Urgency urgency) override;

  void on_rare_record(const link::Record& record);
  void reset(wire::Epoch epoch, bool answer);
  void list_polled();
  void add_peer(const wire::PeerRecord& record);
  void unlink(wire::LinkId id, bool peer_is_done);
  void retire(const std::shared_ptr<link::ValueLink>& link, bool peer_is_done);
  void tell_client(const wire::LinkNews& news);
  void take(const Mailbox::SharedValue& shared);
  void note_sender(bool shares_core, bool moves) {
    crowding_ = !shares_core ? Crowding::None : moves ? Crowding::ThisMoves : Crowding::PeerMoves;
  }
  void read_mail();
  void store(wire::ValueId id, const link::Value& value);
  void send(wire::ValueId id, const link::Value& value, wire::LinkId link);
  void end_moves();
  void flush();
  std::shared_ptr<link::Block> find_room(std::size_t size, bool is_result);

  TaskContext& context_;
  std::uint32_t place_;
  Mailbox& mailbox_;
  wire::Epoch epoch_ = 0;
  bool has_epoch_ = false;
  std::vector<Mailbox::SharedValue> early_values_;  // A neighbour may be quicker than the client.
  std::shared_ptr<link::ValueLink> client_;
  boost::unordered_flat_map<wire::LinkId, Peer> peers_;
  std::vector<Peer*> polled_;  // Those with a link.
  std::vector<link::ValueLink*> unflushed_;
  TaskTable table_;
  Mailbox::Mail mail_;
  wire::ValueId running_ = 0;
  wire::Epoch running_since_ = 0;
  std::size_t unreported_ = 0;
  bool has_new_tasks_ = false;
  std::optional<Shortage> shortage_;
  std::uint64_t syncs_ = 0;
  std::uint16_t cpu_ = 0;
  Crowding crowding_ = Crowding::None;
  LinkMaker maker_;
};

}  // namespace rfaas::executor
