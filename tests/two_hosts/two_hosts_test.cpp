// This host has the client and the resource manager. The other, at the far end of one link, has the
// node "far". in-namespaces and in-guests make the two.

#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

std::string setting(const char* name) {
  const char* value = ::secure_getenv(name);
  if (value == nullptr) throw std::runtime_error("run it through in-namespaces or in-guests");
  return value;
}

std::string in_quotes(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return text + "'";
}

/// Long enough that a busy machine does not reach it by itself.
std::chrono::milliseconds silence_for(Transport transport) {
  return transport == Transport::Verbs ? 4s : 2s;
}

class TwoHosts : public Cluster {
 protected:
  void SetUp() override {
    address.host = "198.51.100.1";
    start_manager({"--node-timeout", std::to_string(silence / 1s)});
    fs::copy_file(home / "key", shared / "key", fs::copy_options::overwrite_existing);
    fs::remove(shared / "gate.started");
    ASSERT_EQ(on_far(fmt::format("XDG_STATE_HOME=$PWD {} --key-file key --name far --cores 2 "
                                 "--spares 0 --listen 0.0.0.0:10005 --resource-manager {} "
                                 "&>node.log & echo $! >node.pid",
                                 in_quotes(program("executor_manager")), to_string(address)))
                  .status,
              0);
    ASSERT_TRUE(status_becomes("far up 2/2"));
  }

  void TearDown() override {
    const std::string node = std::to_string(std::stoi(read_file(shared / "node.pid")));
    on_far("kill " + node);
    EXPECT_TRUE(eventually([&] { return !runs_on_far(node); }));
    if (HasFailure()) std::cerr << "far said:\n" << read_file(shared / "node.log");
    Cluster::TearDown();
  }

  /// Runs a script on the other host, in the shared folder.
  Finished on_far(const std::string& script) const {
    std::ofstream(shared / "order.new") << script;
    fs::rename(shared / "order.new", shared / "order");
    if (!eventually([&] { return fs::exists(shared / "status"); })) {
      throw std::runtime_error("the other host never finished: " + script);
    }
    Finished finished{std::stoi(read_file(shared / "status")), read_file(shared / "output"), {}};
    fs::remove(shared / "status");
    return finished;
  }

  [[nodiscard]] bool runs_on_far(const std::string& process) const {
    return on_far(fmt::format("grep -qs '^State:.[^Z]' /proc/{}/status", process)).status == 0;
  }

  /// What the node says of itself to someone on its own host.
  [[nodiscard]] std::string far_by_itself() const {
    std::ofstream(shared / "far.json") << R"({"executors": [{"node": "far", "port": 10005,
        "address": "127.0.0.1", "cores": 2, "memory": 1024}]})";
    return on_far(in_quotes(program("rfaas")) +
                  " doctor --key-file key --executors-database far.json")
        .output;
  }

  enum class Cut : std::uint8_t {
    Silent,        ///< Each host's frames go to a MAC address that nobody has.
    InterfaceDown  ///< On this host, which also loses its route.
  };

  void sever(Cut kind) const {
    if (kind == Cut::InterfaceDown) {
      EXPECT_EQ(run({"ip", "link", "set", link, "down"}).status, 0);
    } else {
      change_neighbours("replace", "lladdr 02:00:00:00:00:99 nud permanent");
    }
  }

  void restore(Cut kind) const {
    if (kind == Cut::InterfaceDown) {
      EXPECT_EQ(run({"ip", "link", "set", link, "up"}).status, 0);
    } else {
      change_neighbours("delete", "");
    }
  }

  void change_neighbours(std::string_view verb, std::string_view rest) const {
    const auto script = [&](int host) {
      return fmt::format("ip neighbour {} 198.51.100.{} dev {} {}", verb, host, link, rest);
    };
    EXPECT_EQ(on_far(script(1)).status, 0);
    EXPECT_EQ(run({"sh", "-c", script(2)}).status, 0);
  }

  [[nodiscard]] Lease lease_of(unsigned count) const {
    return Client::connect(to_string(address), {.key_file = home / "key", .peer_timeout = silence})
        .lease(cores(count));
  }

  /// Bytes received and bytes sent.
  [[nodiscard]] std::array<std::uint64_t, 2> traffic() const {
    const std::string all = read_file("/proc/net/dev");
    std::istringstream line(all.substr(all.find(link + ":") + link.size() + 1));
    std::array<std::uint64_t, 9> columns{};
    for (std::uint64_t& column : columns) line >> column;
    return {columns.front(), columns.back()};
  }

  /// Cuts the link under a lease, with `pending` calls held on the node, and restores it.
  void cut(Cut kind, unsigned pending) const {
    const Lease lease = lease_of(2);
    ASSERT_EQ(lease.transport(), expected);
    pid_t executor = 0;
    lease.function("process_id").execute({}, std::span(&executor, 1));
    ASSERT_TRUE(runs_on_far(std::to_string(executor)));
    const std::string gate = shared / "gate";
    std::vector<Future> calls;
    while (calls.size() < pending) calls.push_back(lease.function("gated").async(gate, {}));
    ASSERT_TRUE(eventually(
        [&] { return read_file(gate + ".started").size() == std::min(pending, lease.cores()); }));

    sever(kind);
    expect_lost(calls);
    EXPECT_TRUE(eventually([&] { return !runs_on_far(std::to_string(executor)); }));
    EXPECT_THAT(far_by_itself(), HasSubstr("2 of 2 cores free"));
    EXPECT_TRUE(status_becomes("far down 0/2"));
    calls.clear();
    calls.push_back(lease.function("echo").async({}, {}));
    expect_lost(calls);

    restore(kind);
    EXPECT_TRUE(eventually([&] { return serves(lease); }));
    EXPECT_EQ(lease.transport(), expected);
    EXPECT_TRUE(status_becomes("far up 0/2"));
  }

  const fs::path shared = setting("RFAAS_TEST_SHARED_FOLDER");
  const std::string link = setting("RFAAS_TEST_LINK");
  const Transport expected = parse_transport(setting("RFAAS_TEST_TRANSPORT"));
  const std::chrono::milliseconds silence = silence_for(expected);

 private:
  /// The bound is the silence, and as much again for a busy machine.
  void expect_lost(std::vector<Future>& calls) const {
    const Clock::time_point start = Clock::now();
    for (Future& call : calls) {
      ASSERT_TRUE(call.wait_for(start + 2 * silence - Clock::now()));
      EXPECT_TRUE(throws([&] { call.get(); }, ErrorCode::ExecutorLost, ""));
    }
  }

  static bool serves(const Lease& lease) {
    try {
      return works(lease);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::ExecutorLost) << error.what();
      return false;
    }
  }
};

/// The packets that this host's Soft-RoCE has taken in.
std::uint64_t roce_packets() {
  const std::string counters = run({"rdma", "statistic", "show", "link", "rxe0/1"}).output;
  constexpr std::string_view name = "rcvd_pkts ";
  return std::stoull(counters.substr(counters.find(name) + name.size()));
}

TEST_F(TwoHosts, AutoPicksTheBestTransportToEachHostAndPayloadsCrossTheLink) {
  EXPECT_THAT(command({"doctor"}).output,
              HasSubstr(fmt::format("to far over {} gave the right", to_string(expected))));
  join_node("near", {"--cores", "1", "--listen", address.host + ":0"});
  const Lease lease = lease_of(3);
  std::vector<std::uint32_t> in(1 << 18);
  std::iota(in.begin(), in.end(), 0U);
  const std::size_t bytes = std::span(in).size_bytes();

  for (unsigned worker = 0; worker < lease.cores(); ++worker) {
    const bool is_far = lease.node(worker) == "far";
    EXPECT_EQ(lease.transport(worker), is_far ? expected : Transport::Shm);
    const bool on_roce = is_far && expected == Transport::Verbs;
    const std::uint64_t packets = on_roce ? roce_packets() : 0;
    const auto before = traffic();
    std::vector<std::uint32_t> out(in.size());
    lease.function("echo").execute(in, out, {.worker = worker});
    EXPECT_TRUE(out == in);
    const auto after = traffic();
    EXPECT_EQ(after[0] - before[0] >= bytes, is_far);
    EXPECT_EQ(after[1] - before[1] >= bytes, is_far);
    constexpr std::size_t largest_roce_packet = 4096;
    EXPECT_TRUE(!on_roce || roce_packets() - packets >= bytes / largest_roce_packet);
  }
}

TEST_F(TwoHosts, AnIdleLeaseOutlivesASilentCut) { cut(Cut::Silent, 0); }
TEST_F(TwoHosts, ASilentCutEndsRunningAndQueuedCalls) { cut(Cut::Silent, 100); }
TEST_F(TwoHosts, AnInterfaceThatGoesDownEndsRunningAndQueuedCalls) { cut(Cut::InterfaceDown, 100); }

}  // namespace
}  // namespace rfaas::test
