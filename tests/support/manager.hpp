#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rfaas/rfaas.hpp"
#include "tests/support/process.hpp"

namespace rfaas::test {

/// A real executor manager on loopback, ready when the constructor returns.
class Manager {
 public:
  /// Managers with the same `home` share a key. Unless `flags` say otherwise, it listens on a free
  /// port and lends 4 cores, whatever the machine has.
  explicit Manager(const TemporaryFolder& home, std::string name = "node", const Words& flags = {},
                   const ProcessOptions& options = {});

  [[nodiscard]] Process& process() { return process_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] std::uint16_t port() const { return port_; }

  /// A client whose database has this node alone.
  [[nodiscard]] Client client(const ClientOptions& options = {}) const;

 private:
  const TemporaryFolder& home_;
  std::string name_;
  Process process_;
  std::string host_;
  std::uint16_t port_ = 0;
};

std::string key_file(const TemporaryFolder& home);

/// Writes an executors database of these nodes, and returns its path.
std::string database_of(const TemporaryFolder& home, const std::vector<const Manager*>& nodes);

/// With the key in `home`, unless the options name another.
Client client_of(const TemporaryFolder& home, const std::vector<const Manager*>& nodes,
                 ClientOptions options = {});

}  // namespace rfaas::test
