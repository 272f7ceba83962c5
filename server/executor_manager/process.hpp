#pragma once

#include <array>
#include <functional>
#include <optional>

#include "base/os/descriptor.hpp"
#include "common/control/event_loop.hpp"
#include "common/control/message.hpp"
#include "server/executor_manager/keeper/keeper.hpp"
#include "server/executor_manager/output_log.hpp"
#include "server/executor_manager/sandbox/sandbox.hpp"
#include "server/executor_manager/status_page.hpp"

namespace rfaas::node {

/// Any may be empty. They run from the loop, and only `on_ended` may destroy the process.
struct ProcessEvents {
  /// An isolated executor has dialled.
  std::function<void()> on_connected{};
  /// If it throws Error, nothing more is read and the process is stopped.
  std::function<void(const control::Message&)> on_message{};
  std::function<void(const Error&)> on_protocol_error{};
  std::function<void(std::vector<wire::OutputLine>)> on_output{};
  /// It and all its descendants are gone, and all that they printed has been passed on.
  std::function<void(const KeeperReport&)> on_ended{};
};

/// The manager's hold on one executor process: its keeper, its socket and its output.
class Process {
 public:
  /// `cache` names the folder to remove if the manager is killed. Throws.
  Process(control::EventLoop& loop, const Sandbox& sandbox, std::uint32_t max_workers,
          const std::string& cache = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Stops it, and waits for that.
  ~Process();

  void set_events(ProcessEvents events) { events_ = std::move(events); }

  [[nodiscard]] bool is_connected() const { return connected_; }

  [[nodiscard]] const Folders& folders() const { return folders_; }

  /// The executor's, or 0 until that is known.
  [[nodiscard]] pid_t id();

  /// Whether the keeper has reported its end, after which that id may be another process's.
  [[nodiscard]] bool has_ended() const { return report_.has_value(); }

  /// The executor's end of a socket for the wire::WorkerOutput of so many workers.
  base::Descriptor open_worker_output(std::uint32_t workers);

  /// Once it is connected. Only the first message may have descriptors.
  void send(wire::MessageType type, const wire::Blob& body, std::span<const int> descriptors = {});

  /// Delivers the messages that have arrived, without waiting for the loop.
  void receive();

  /// Whether it went without having read what was sent.
  [[nodiscard]] bool missed_a_message() const { return missed_; }

  void limit_memory(std::uint64_t bytes);
  void stop();

  [[nodiscard]] const StatusPage& status() const { return status_; }
  [[nodiscard]] std::string last_errors() const { return output_.last_errors(); }

 private:
  struct Watched {
    Watched(control::EventLoop& loop, base::Descriptor owned)
        : descriptor(std::move(owned)), watch(loop, descriptor.get()) {}
    base::Descriptor descriptor;
    control::Watch watch;
  };

  void launch(const Sandbox& sandbox, const std::string& cache);
  void make_application_folder() const;
  void flush(std::span<const int> descriptors = {});
  void accept();
  void attach(base::Descriptor socket);
  bool read_output(Channel channel);
  void watch_output(Channel channel);
  bool read_worker_output();
  void watch_worker_output();
  void pass_on_output();
  void order(const KeeperOrder& order) const;
  void watch_keeper();
  bool read_lifeline();
  void reap();

  control::EventLoop& loop_;
  ProcessEvents events_;
  StatusPage status_;
  Folders folders_;
  pid_t keeper_id_ = 0;
  base::Descriptor lifeline_;
  std::optional<control::Watch> keeper_;  ///< Of the lifeline, until the keeper is reaped.
  pid_t executor_id_ = 0;
  std::optional<KeeperReport> report_;
  std::optional<Watched> listener_;
  std::optional<Watched> socket_;
  std::array<std::optional<Watched>, 2> pipes_;
  std::optional<Watched> worker_output_;
  std::uint32_t workers_ = 0;
  wire::Blob outgoing_;
  wire::Blob incoming_;
  OutputLog output_;
  bool connected_ = false;
  bool missed_ = false;
  bool stopped_reading_ = false;
};

/// "SIGSEGV (Segmentation fault)" or "exit status 3".
std::string describe_end(int signal, int exit_status);

}  // namespace rfaas::node
