#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "base/os/locks.hpp"
#include "common/control/key_file.hpp"
#include "rfaas/client.hpp"
#include "rfaaslib/leases/remote_share.hpp"

namespace rfaas::detail {

struct CoreRequest {
  wire::Acquire request;  ///< For all the cores. It names no share yet.
  wire::Digest library{};
  Transport transport = Transport::Auto;
  const ClientOptions* client = nullptr;
  base::Deadline wait_until{};
  std::vector<std::string> avoid;  ///< The names of nodes that have failed for this lease.

  /// Runs when a node has been asked for exactly all the cores, and has not answered yet.
  std::function<void(const std::shared_ptr<RemoteShare>&)> on_asked;

  /// Asks a node for `part` of the demand, and waits for the answer. Throws Error.
  [[nodiscard]] std::shared_ptr<RemoteShare> take(std::shared_ptr<NodeConnection> node,
                                                  const std::string& name,
                                                  const wire::Acquire& part,
                                                  const std::stop_token& stop) const;
};

/// Where a client's cores come from. Thread-safe.
class CoreSource {
 public:
  virtual ~CoreSource() = default;

  /// Between the demand's least and most cores, on as few nodes as it can. Adds the time spent on
  /// reaching managers to `connecting`. Throws Error, and then holds nothing.
  virtual Shares acquire(const CoreRequest& demand, const std::stop_token& stop,
                         std::chrono::nanoseconds& connecting) = 0;
};

std::unique_ptr<CoreSource> local_source(ControlThread& thread, const ClientOptions& options);
std::unique_ptr<CoreSource> database_source(ControlThread& thread,
                                            const std::filesystem::path& file,
                                            const ClientOptions& options);
std::unique_ptr<CoreSource> cluster_source(ControlThread& thread, std::string_view address,
                                           const ClientOptions& options);

// --- What the sources share.

/// Keeps one connection to each executor manager. Thread-safe.
class NodeConnections {
 public:
  NodeConnections(ControlThread& thread, const ClientOptions& options);

  /// Dials again if the last connection has closed. Does not wait.
  std::shared_ptr<NodeConnection> node(const std::string& host, std::uint16_t port);

  /// A new connection to some other server.
  std::unique_ptr<Session> session(const std::string& host, std::uint16_t port);

 private:
  Session::Opener opener(const std::string& host, std::uint16_t port);

  ControlThread& thread_;
  std::filesystem::path key_file_;
  std::chrono::milliseconds timeout_;
  base::Mutex mutex_;
  std::map<std::string, std::shared_ptr<NodeConnection>> nodes_ RFAAS_GUARDED_BY(mutex_);
};

/// Tries `attempt` until it finds the capacity, or the demand's wait is over.
Shares wait_for_capacity(const CoreRequest& demand, const std::stop_token& stop,
                         const std::function<Shares()>& attempt);

/// Throws what lease_released() returns if a stop is requested first.
void pause_until(base::Deadline deadline, const std::stop_token& stop);

/// Adds the time for which it lives to a total.
class Stopwatch {
 public:
  explicit Stopwatch(std::chrono::nanoseconds& total) : total_(total) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { total_ += base::Clock::now() - start_; }

 private:
  std::chrono::nanoseconds& total_;
  base::Clock::time_point start_ = base::Clock::now();
};

}  // namespace rfaas::detail
