#include "tests/support/manager.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/settings/address.hpp"

namespace rfaas::test {
namespace {

Words command(const TemporaryFolder& home, const std::string& name, const Words& flags) {
  Words words{program("executor_manager"), "--name", name};
  const auto unless_given = [&](const std::string& flag, const std::string& value) {
    if (std::ranges::count(flags, flag) == 0) words.insert(words.end(), {flag, value});
  };
  unless_given("--key-file", key_file(home));
  unless_given("--listen", "127.0.0.1:0");
  unless_given("--cores", "4");
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

}  // namespace

Manager::Manager(const TemporaryFolder& home, std::string name, const Words& flags,
                 const ProcessOptions& options)
    : home_(home), name_(std::move(name)), process_(command(home, name_, flags), options) {
  const settings::Address address =
      settings::parse_address(process_.wait_for_line("listening on "));
  host_ = address.host;
  port_ = address.port;
}

Client Manager::client(const ClientOptions& options) const {
  return client_of(home_, {this}, options);
}

std::string key_file(const TemporaryFolder& home) { return home / "key"; }

std::string database_of(const TemporaryFolder& home, const std::vector<const Manager*>& nodes) {
  std::string entries;
  for (const Manager* node : nodes) {
    entries += fmt::format(
        R"({}{{"node": "{}", "address": "{}", "port": {}, "cores": 4, "memory": 1024}})",
        entries.empty() ? "" : ",", node->name(), node->host(), node->port());
  }
  return home.write("executors_database.json", R"({"executors": [)" + entries + "]}");
}

Client client_of(const TemporaryFolder& home, const std::vector<const Manager*>& nodes,
                 ClientOptions options) {
  if (options.key_file.empty()) options.key_file = key_file(home);
  return Client::from_database(database_of(home, nodes), options);
}

}  // namespace rfaas::test
