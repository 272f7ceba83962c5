#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/os/descriptor.hpp"
#include "tests/soak/footprint.hpp"
#include "tests/soak/soak.hpp"
#include "tests/support/process.hpp"

namespace rfaas::soak {

/// A process that may be killed and started again.
class Party {
 public:
  Party(std::string name, test::Words command);

  /// `more` is added to its command.
  void start(const test::Words& more = {});
  void kill();

  /// Throws if it has ended unasked.
  void require_alive();

  /// Throws unless it ends well by itself.
  void require_clean_end(std::chrono::milliseconds limit);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool started() const { return process_.has_value(); }
  [[nodiscard]] test::Process& process() { return process_.value(); }

  /// Its name, and the end of its stderr.
  [[nodiscard]] std::string last_words() const;

  bool struck = false;  ///< It is dead or stopped on purpose.

 private:
  void require_no_report() const;

  std::string name_;
  test::Words command_;
  std::optional<test::Process> process_;
};

/// A resource manager and its nodes on loopback, with their key and the board. It sets this
/// process's environment for itself and its children, and adopts their orphans.
class Cluster {
 public:
  static constexpr unsigned cores_per_node = 2;

  Cluster(const Settings& settings, unsigned nodes);

  [[nodiscard]] const std::string& address() const { return address_; }

  /// The resource manager, and then the nodes.
  [[nodiscard]] std::deque<Party>& servers() { return servers_; }

  /// Throws unless one lease gets every core, and each of its workers serves.
  void require_full_capacity();

  /// Throws unless each node comes to have its spare executor, and no other.
  void await_spares();

  /// What each server holds when it has no client.
  [[nodiscard]] std::vector<Footprint> footprints();
  void require_footprints(const std::vector<Footprint>& before);

  /// Throws unless the servers end well, and leave no process and no scratch folder.
  void shut_down();

 private:
  std::string reserve_port();

  Settings settings_;
  Random random_;
  test::TemporaryFolder home_;
  std::vector<base::Descriptor> ports_;
  std::string address_;
  std::deque<Party> servers_;
};

}  // namespace rfaas::soak
