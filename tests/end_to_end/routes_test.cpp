// Which transport and which cards a lease takes, and what it says of that.

#include <gmock/gmock.h>

#include "rfaaslib/leases/route.hpp"
#include "tests/end_to_end/fixture.hpp"
#include "tests/support/fake_host.hpp"

namespace rfaas::test {
namespace {

using Ports = std::vector<FakeHost::Port>;
using testing::HasSubstr;

std::vector<detail::Route> routes_between(Transport wanted, const Ports& node,
                                          const Ports& client) {
  return detail::choose_routes(wanted, rdmalib::find_cards(FakeHost(node).host, {}), false,
                               [&] { return rdmalib::find_cards(FakeHost(client).host, {}); });
}

std::vector<Transport> transports_between(Transport wanted, const Ports& node,
                                          const Ports& client) {
  std::vector<Transport> transports;
  for (const auto& route : routes_between(wanted, node, client))
    transports.push_back(route.transport);
  return transports;
}

TEST(Transports, AutoPicksSharedMemoryOnThisHostAndSaysWhy) {
  LogBook log;
  const Lease lease = Client::local({.log = log.sink()}).lease({.library = library("functions")});
  EXPECT_EQ(lease.transport(), Transport::Shm);
  EXPECT_TRUE(log.gets(LogLevel::Detail, "using shm, since the node is this host"));
}

TEST(Transports, BetweenHostsAutoTakesTheFastestCardsAndThenTcp) {
  using enum Transport;
  const Ports infiniband{{"mlx0"}};
  const Ports slingshot{{"rxe0", "RoCE", "200", "192.0.2.1"}, {"cxi0", "Slingshot", "200"}};
  const Ports efa{{"efa0", "EFA"}};
  EXPECT_EQ(transports_between(Auto, infiniband, infiniband), (std::vector{Verbs, Tcp}));
  EXPECT_EQ(transports_between(Auto, slingshot, slingshot),
            (std::vector{Fabric, Verbs, Verbs, Tcp}));
  EXPECT_EQ(transports_between(Auto, efa, efa), (std::vector{Fabric, Tcp}));
  EXPECT_EQ(transports_between(Auto, efa, slingshot), std::vector{Tcp});
  EXPECT_EQ(transports_between(Auto, {}, infiniband), std::vector{Tcp});
}

TEST(Transports, TcpIsSlowOnlyIfTheNodeHasACardAndSaysWhatStoodInTheWay) {
  const auto tcp = [](const Ports& node, const Ports& client) {
    return routes_between(Transport::Auto, node, client).at(0);
  };
  EXPECT_FALSE(tcp({}, {{"a"}}).is_slow);
  EXPECT_TRUE(tcp({{"a"}}, {}).is_slow);
  EXPECT_EQ(tcp({{.device = "a", .up = false}}, {{"b"}}).reason, "the node's a port 1 is down");
  EXPECT_EQ(
      tcp({{"a"}}, {{"b", "RoCE"}}).reason,
      "the node has a port 1 (InfiniBand, 100 Gb/s) but this machine's b port 1 has no IP address");
}

TEST(Transports, ANamedOneNeverFallsBack) {
  using enum Transport;
  const Ports card{{"mlx0"}};
  EXPECT_EQ(transports_between(Verbs, card, card), std::vector{Verbs});
  EXPECT_EQ(transports_between(Fabric, {}, {}), std::vector{Fabric});
  const auto refused = [](Transport wanted, const Ports& node, const Ports& client,
                          const char* words) {
    return fails_with([&] { routes_between(wanted, node, client); },
                      ErrorCode::TransportUnavailable, {words});
  };
  EXPECT_TRUE(refused(Verbs, {}, card, "the node has no"));
  EXPECT_TRUE(refused(Verbs, card, {}, "this machine has no"));
  EXPECT_TRUE(refused(Shm, card, card, "another host"));
}

TEST(Transports, ALeaseThatEndsOnTcpThoughItsNodesHaveCardsWarnsOnce) {
  const TemporaryFolder home;
  const FakeHost far({{.device = "mlx0", .up = false}});
  const Manager first(home, "first", {}, {.launcher = far.launcher()});
  const Manager second(home, "second", {}, {.launcher = far.launcher()});
  LogBook log;
  Lease lease =
      client_of(home, {&first, &second}, {.log = log.sink()})
          .lease({.library = library("functions"), .cores = 6, .process_per_worker = true});
  EXPECT_EQ(lease.transport(5), Transport::Tcp);
  EXPECT_TRUE(echoes(lease));
  lease.release();
  EXPECT_THAT(log.text(LogLevel::Warning),
              testing::MatchesRegex(
                  "node (first|second): using tcp, since the node's mlx0 port 1 is down\n"));
}

TEST(Transports, CardsThatFailGiveWayToTcpWithTheirError) {
  const TemporaryFolder home;
  const FakeHost far({{"absent0"}});
  const FakeHost near({{"absent0"}});
  const Manager node(home, "far", {}, {.launcher = far.launcher()});
  const Finished call = run({program("rfaas"), "run", library("functions"), "echo", "--key-file",
                             key_file(home), "--executors-database", database_of(home, {&node})},
                            {.input = "still there", .launcher = near.launcher()});
  EXPECT_EQ(call.output, "still there");
  EXPECT_THAT(call.errors,
              HasSubstr("using tcp, since verbs on absent0 port 1 (InfiniBand, 100 Gb/s) failed: "
                        "cannot open the RDMA device absent0"));
  EXPECT_EQ(std::ranges::count(call.errors, '\n'), 1) << call.errors;
}

TEST(Transports, AMistakenSettingIsRefusedWhereverItIsGiven) {
  EXPECT_TRUE(fails_with([] { Client::local({.transport_settings = {{"verbs_port", "0"}}}); },
                         ErrorCode::InvalidArgument, {"verbs_port must be"}));
  const TemporaryFolder home;
  const auto refusal = [](Words words, const Words& environment = {}) {
    words.insert(words.begin(), program("executor_manager"));
    const Finished manager = run(words, {.environment = environment});
    return manager.status != 0 ? manager.errors : "";
  };
  EXPECT_THAT(refusal({"--verbs-traffic-class", "256"}),
              HasSubstr("--verbs-traffic-class must be"));
  EXPECT_THAT(refusal({}, {"RFAAS_VERBS_CONNECT=no"}), HasSubstr("RFAAS_VERBS_CONNECT must be"));
  EXPECT_THAT(refusal({"-c", home.write("config", R"({"config": {"verbs_service_level": 16}})")}),
              HasSubstr("config.verbs_service_level"));
}

}  // namespace
}  // namespace rfaas::test
