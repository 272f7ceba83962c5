#include "tests/cluster/cluster.hpp"

#include <fmt/core.h>

#include "common/settings/json.hpp"

namespace rfaas::test {

Rows rows_in(const std::string& json, std::string_view list) {
  Rows rows;
  for (const settings::JsonValue& member : settings::parse_json(json).children) {
    if (member.key != list) continue;
    for (const settings::JsonValue& object : member.children) {
      auto& row = rows.emplace_back();
      for (const settings::JsonValue& field : object.children) row[field.key] = field.text;
    }
  }
  return rows;
}

Connection::Connection(const settings::Address& address, const std::string& key_file)
    : peer_(control::Peer::dial(loop_, address.host, address.port, control::read_key_file(key_file),
                                hang_timeout, {})) {}

void Cluster::TearDown() {
  if (manager && manager->running()) {
    // In this order: at exit LeakSanitizer stops the process, and hangs if that is undone.
    manager->signal(SIGCONT);
    manager->signal(SIGTERM);
  }
  if (manager) {
    EXPECT_EQ(manager->wait(), 0);
  }
  if (!HasFailure()) return;
  if (manager) std::cerr << "The resource manager said:\n" << manager->errors();
  for (auto& [name, node] : nodes) std::cerr << name << " said:\n" << node.process().errors();
}

void Cluster::start_manager(const Words& flags) {
  Words words{program("resource_manager"), "--key-file",      home / "key",
              "--usage-database",          home / "usage.db", "--listen",
              to_string(address),          "--http",          to_string(http_address)};
  words.insert(words.end(), flags.begin(), flags.end());
  manager.emplace(words);
  address = settings::parse_address(manager->wait_for_line("listening on "));
  http_address = settings::parse_address(manager->wait_for_line("http on "));
}

Manager& Cluster::start_node(const std::string& name, Words flags) {
  flags.insert(flags.begin(), {"--cores", "2", "--memory", "4096", "--spares", "1"});
  const ProcessOptions options{.environment = {"XDG_STATE_HOME=" + home / "state"}};
  nodes.erase(name);
  return nodes.try_emplace(name, home, name, flags, options).first->second;
}

Manager& Cluster::join_node(const std::string& name, Words flags) {
  flags.insert(flags.end(), {"--resource-manager", to_string(address)});
  Manager& node = start_node(name, flags);
  EXPECT_TRUE(eventually([&] {
    return std::ranges::any_of(connection().ask(wire::ListNodes{}).rows,
                               [&](const wire::NodeRow& row) {
                                 return row.port == node.port() && row.state == wire::NodeState::Up;
                               });
  }));
  return node;
}

Client Cluster::client(const std::string& key) const {
  return Client::connect(to_string(address), {.key_file = home / key});
}

HttpAnswer Cluster::http(const std::string& target, const std::optional<std::string>& body,
                         const std::optional<std::string>& token) const {
  Words words{"curl",
              "--disable",
              "--silent",
              "--globoff",
              "--noproxy",
              "*",
              "--write-out",
              "%{stderr}%{http_code}",
              "--header",
              "Authorization: Bearer " + token.value_or(keys.http_token()),
              "http://" + to_string(http_address) + target};
  if (body) words.insert(words.end(), {"--data-binary", "@-"});
  const Finished curl = run(words, {.input = body.value_or("")});
  return {std::stoi(curl.errors), curl.output};
}

int Cluster::add(const std::string& name, const Manager& node, unsigned cores) const {
  return http("/add?node=" + name,
              fmt::format(R"({{"ip_address": "{}", "port": {}, "cores": {}, "memory": 2048}})",
                          node.host(), node.port(), cores))
      .status;
}

Finished Cluster::command(Words words, const std::string& key) const {
  words.insert(words.begin(), program("rfaas"));
  words.insert(words.end(), {"--resource-manager", to_string(address), "--key-file", home / key});
  return run(words);
}

std::string Cluster::status() const {
  constexpr std::array states{"", "up", "draining", "down"};
  std::string text;
  for (const wire::NodeRow& row : connection().ask(wire::ListNodes{}).rows) {
    text += fmt::format("{}{} {} {}/{}", text.empty() ? "" : ", ", row.name,
                        states.at(static_cast<std::size_t>(row.state)), row.free_cores, row.cores);
  }
  return text;
}

testing::AssertionResult Cluster::status_becomes(const std::string& expected) const {
  if (eventually([&] { return status() == expected; })) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it stays at \"" << status() << '"';
}

std::vector<wire::UsageRow> Cluster::recorded(std::size_t complete) const {
  std::vector<wire::UsageRow> rows;
  EXPECT_TRUE(eventually([&] {
    rows = connection().ask(wire::ListUsage{}).rows;
    return std::cmp_greater_equal(std::ranges::count(rows, 0U, &wire::UsageRow::incomplete),
                                  complete);
  }));
  return rows;
}

LeaseOptions cores(unsigned count, std::chrono::milliseconds wait) {
  return {.library = library("helpful"), .cores = count, .hot_timeout = 0ms, .wait = wait};
}

bool works(const Lease& lease) {
  const std::string in = "hello";
  for (unsigned worker = 0; worker < lease.cores(); ++worker) {
    std::string out(in.size(), ' ');
    lease.function("echo").execute(in, out, {.worker = worker});
    if (out != in) return false;
  }
  return true;
}

}  // namespace rfaas::test
