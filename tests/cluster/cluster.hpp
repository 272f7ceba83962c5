#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <map>

#include "common/control/keyring.hpp"
#include "common/settings/address.hpp"
#include "common/wire/cluster_messages.hpp"
#include "common/wire/node_messages.hpp"
#include "common/wire/placement_messages.hpp"
#include "tests/control/loop_helpers.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {

using namespace std::chrono_literals;
using control::test::is_error;
using control::test::throws;
using testing::HasSubstr;

/// The objects in one list of a JSON report.
using Rows = std::vector<std::map<std::string, std::string>>;
Rows rows_in(const std::string& json, std::string_view list);

struct HttpAnswer {
  int status = 0;
  std::string body;
};

/// A control connection, for what the client library would not do.
class Connection {
 public:
  Connection(const settings::Address& address, const std::string& key_file);

  template <class Request>
  auto attempt(const Request& request) {
    return control::test::await(loop_, *peer_, request);
  }
  template <class Request>
  auto ask(const Request& request) {
    return std::get<typename Request::Reply>(attempt(request));
  }

 private:
  control::EventLoop loop_;
  std::unique_ptr<control::Peer> peer_;
};

/// A real resource manager and real nodes, with a key and a state folder of their own.
class Cluster : public testing::Test {
 protected:
  void TearDown() override;

  /// A second start takes the ports of the first.
  void start_manager(const Words& flags = {});
  void kill_manager() { manager.reset(); }

  /// It lends 2 cores unless `flags` say otherwise, and knows of no resource manager.
  Manager& start_node(const std::string& name, Words flags = {});

  /// It registers itself, and is up when this returns.
  Manager& join_node(const std::string& name, Words flags = {});

  [[nodiscard]] Client client(const std::string& key = "key") const;
  [[nodiscard]] Connection connection(const std::string& key = "key") const {
    return {address, home / key};
  }

  /// Through curl, with the bearer token unless another is given. A body makes it a POST.
  HttpAnswer http(const std::string& target, const std::optional<std::string>& body = {},
                  const std::optional<std::string>& token = {}) const;
  int add(const std::string& name, const Manager& node, unsigned cores = 0) const;

  /// `rfaas WORDS...`, aimed at this cluster.
  Finished command(Words words, const std::string& key = "key") const;

  /// Such as "a up 1/2, b down 0/2": each node's state and its free cores.
  [[nodiscard]] std::string status() const;
  testing::AssertionResult status_becomes(const std::string& expected) const;

  /// Waits for that many leases with final figures, and returns all that are recorded.
  std::vector<wire::UsageRow> recorded(std::size_t complete) const;

  TemporaryFolder home;
  control::Keyring keys{home / "key"};
  settings::Address address{"127.0.0.1", 0};
  settings::Address http_address{"127.0.0.1", 0};
  std::optional<Process> manager;
  std::map<std::string, Manager> nodes;
};

LeaseOptions cores(unsigned count, std::chrono::milliseconds wait = {});

/// Whether each of the lease's workers echoes.
bool works(const Lease& lease);

}  // namespace rfaas::test
