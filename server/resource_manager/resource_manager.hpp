#pragma once

#include "common/control/server.hpp"
#include "server/resource_manager/client_sessions.hpp"
#include "server/resource_manager/output_database.hpp"

namespace rfaas::cluster {

struct Options {
  settings::Address listen;
  std::filesystem::path key_file{};
  std::filesystem::path usage_database{};
  std::filesystem::path output_database{};
  std::vector<settings::ExecutorEntry> nodes{};
  std::chrono::milliseconds node_timeout{10'000};
  std::chrono::milliseconds grant_timeout{10'000};
};

/// The server's parts, wired together on one loop. Throws if it cannot start.
class ResourceManager {
 public:
  ResourceManager(control::EventLoop& loop, const Options& options);

  [[nodiscard]] settings::Address address() const;
  [[nodiscard]] std::string http_token() const { return keyring_.http_token(); }

  /// See NodeRegistry.
  void add(const settings::ExecutorEntry& entry);
  bool remove(const std::string& name, std::optional<std::chrono::milliseconds> grace);

  /// Brings the output database up to date. Throws std::system_error.
  void save() { output_.write(); }

  [[nodiscard]] std::vector<wire::NodeRow> nodes() const { return registry_.rows(); }
  [[nodiscard]] std::vector<wire::LeaseRow> leases() const { return lease_rows(ledger_, {}); }
  [[nodiscard]] std::string metrics() const;
  [[nodiscard]] UsageRecorder& usage() { return recorder_; }

 private:
  LeaseScheduler::Effects effects();
  void advance();

  control::Keyring keyring_;
  /// Ahead of the database, so that a second start on the same port fails before it touches that.
  control::Server server_;
  UsageRecorder recorder_;
  Ledger ledger_;
  LeaseScheduler scheduler_;
  NodeRegistry registry_;
  ClientSessions sessions_;
  OutputDatabase output_;
  control::Timer wake_;
  base::Deadline wake_at_ = base::never;
  control::Timer give_up_;
};

}  // namespace rfaas::cluster
