#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "rdmalib/memory_pool.hpp"
#include "rfaas/lease.hpp"

namespace rfaas {

namespace detail {
class ClientState;
}

enum class LogLevel : std::uint8_t {
  Detail,          ///< Such as which transport was picked, and why.
  FunctionOutput,  ///< A line that a function printed.
  Warning          ///< Such as an executor that had to be replaced.
};

struct ClientOptions {
  /// By default $RFAAS_KEY_FILE, or else rfaas/key in the user's XDG config folder.
  std::filesystem::path key_file{};

  /// A manager, executor or link that is silent for this long counts as dead, and so does this
  /// client in their eyes. It does not limit how long a function runs.
  std::chrono::milliseconds peer_timeout{10'000};

  /// The IP address that calls go out from, on a machine with several cards. By default they
  /// use the fastest card, and over TCP the routing table decides.
  std::string source_address{};

  /// What Client::local() may lease. 0 means what this process may use of the machine.
  unsigned local_cores = 0;
  std::uint64_t local_memory_mib = 0;

  /// Gets one line at a time on a thread of its own, and must not call into the client. If it falls
  /// far behind, lines are dropped and counted. Releasing a lease waits for it to catch up. By
  /// default all but Detail goes to stderr.
  std::function<void(LogLevel, std::string_view)> log{};

  /// For Transport::Fabric: libfabric's provider, such as "efa", and its domain on this machine.
  /// By default the provider is the node's, and the domain one that suits it. Client::local()
  /// passes both on to its node.
  std::string fabric_provider{};
  std::string fabric_domain{};

  /// The transports' settings, such as {"verbs_device", "mlx5_0"}: docs/settings.md lists them. One
  /// that is left out comes from its variable, such as $RFAAS_VERBS_DEVICE. Client::local() passes
  /// them on to its node.
  std::map<std::string, std::string> transport_settings{};
};

/// Where leases come from. Copies share everything. Safe to use from several threads.
/// A child made by fork may destroy its parent's clients and leases, but not use them.
class Client {
 public:
  /// This machine, through a private executor manager that ends with the client and its leases.
  RFAAS_API static Client local(const ClientOptions& options = {});

  /// The nodes of an executors database, tried in turn.
  RFAAS_API static Client from_database(const std::filesystem::path& file,
                                        const ClientOptions& options = {});

  /// The cluster of the resource manager at "host:port".
  RFAAS_API static Client connect(std::string_view address, const ClientOptions& options = {});

  /// The cluster that $RFAAS_RESOURCE_MANAGER names, as it does under `rfaas slurm run`. If that is
  /// unset or empty, this machine.
  RFAAS_API static Client from_environment(const ClientOptions& options = {});

  /// Returns when every worker is ready for calls. Throws Error.
  [[nodiscard]] RFAAS_API Lease lease(const LeaseOptions& options) const;

  /// Registered memory for this client's calls. It outlives the client if it is still in use.
  [[nodiscard]] RFAAS_API rdmalib::MemoryPool pool() const;

 private:
  explicit Client(std::shared_ptr<detail::ClientState> state);
  [[nodiscard]] const std::shared_ptr<detail::ClientState>& state() const;

  std::shared_ptr<detail::ClientState> state_;
};

}  // namespace rfaas
