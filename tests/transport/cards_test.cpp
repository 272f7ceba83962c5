// Which cards a machine has, which of them are used, and the settings that say otherwise.

#include <gmock/gmock.h>

#include <cstdlib>

#include "rdmalib/transport/backend.hpp"
#include "tests/support/fake_host.hpp"

namespace rdmalib::test {
namespace {

using rfaas::test::FakeHost;
using Ports = std::vector<FakeHost::Port>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Cards cards_on(const Ports& ports, const Settings& settings = {}, std::string_view address = {}) {
  return find_cards(FakeHost(ports).host, settings, address);
}

/// For each way, best first, "node>client" for each pair. A * marks those that use rdma_cm.
std::vector<std::string> ways(const Cards& node, const Cards& client) {
  std::vector<std::string> all;
  for (const auto& pairs : match_cards(node, client)) {
    std::string& text = all.emplace_back();
    for (const CardPair& pair : pairs) {
      text += (text.empty() ? "" : " ") + pair.node.device + ">" + pair.client.device;
      if (pair.node.by_ip && pair.client.by_ip) text += "*";
    }
  }
  return all;
}

TEST(Cards, EachKindGoesToTheBackEndThatCanDriveIt) {
  std::vector<std::string> found;
  for (const Card& card : cards_on({{"a", "InfiniBand", "2.5"},
                                    {"b", "RoCE", "25", "192.0.2.1"},
                                    {"c", "RoCE", "25"},
                                    {"d", "iWARP", "10", "192.0.2.2"},
                                    {.device = "e", .up = false},
                                    {"f", "usNIC"},
                                    {"g", "EFA", "400"},
                                    {"cxi0", "Slingshot", "200"}})) {
    found.push_back(std::string(find_backend(card.transport)->name) + " " + to_string(card) +
                    card.obstacle);
  }
  EXPECT_THAT(
      found,
      ElementsAre("verbs a port 1 (InfiniBand, 2.5 Gb/s)", "verbs b port 1 (RoCE, 25 Gb/s)",
                  "verbs c port 1 (RoCE, 25 Gb/s)has no IP address",
                  "verbs d port 1 (iWARP, 10 Gb/s)", "verbs e port 1 (InfiniBand, 100 Gb/s)is down",
                  "fabric g port 1 (EFA, 400 Gb/s)", "fabric cxi0 port 1 (Slingshot, 200 Gb/s)"));
}

TEST(Cards, TheFastestComeFirstThoughTheManagementPortIsListedBefore) {
  const Cards both = cards_on({{"bnxt0", "RoCE", "25", "192.0.2.1"},
                               {"mlx0", "InfiniBand", "200"},
                               {"mlx1", "InfiniBand", "200"}});
  EXPECT_THAT(ways(both, both), ElementsAre("mlx0>mlx0 mlx1>mlx1", "bnxt0>bnxt0*"));
  const Cards login = cards_on({{"eth", "RoCE", "100", "192.0.2.9"}});
  EXPECT_THAT(ways(both, login), ElementsAre("bnxt0>eth*"));
  EXPECT_THAT(ways(cards_on({{"mlx0"}}), login), ElementsAre());
}

TEST(Cards, AmongEquallyFastOnesThoseOfOneSubnetComeFirstAndInfinibandNeedsNone) {
  const Cards client =
      cards_on({{"c", "RoCE", "100", "198.51.100.9"}, {"i", "InfiniBand", "50", "10.0.0.1"}});
  EXPECT_THAT(
      ways(cards_on({{"a", "RoCE", "100", "192.0.2.1"}, {"b", "RoCE", "100", "198.51.100.1"}}),
           client),
      ElementsAre("b>c*", "a>c*"));
  EXPECT_THAT(ways(cards_on({{"a", "InfiniBand", "50", "10.0.0.2"}}), client), ElementsAre("a>i*"));
  EXPECT_THAT(ways(cards_on({{"a", "InfiniBand", "50", "10.0.1.2"}}), client), ElementsAre("a>i"));
}

TEST(Cards, AClientUsesAllOfItsOwnToo) {
  EXPECT_THAT(ways(cards_on({{"a"}, {"b"}}), cards_on({{"x"}, {"y"}})), ElementsAre("a>x b>y"));
}

TEST(Cards, SettingsAndAnAddressLeaveTheOthersOut) {
  const Ports ports{{"a", "RoCE", "25", "192.0.2.1"}, {"b"}, {.device = "b", .number = 2}, {"bb"}};
  const auto best = [&](const Settings& settings, std::string_view address = {}) {
    std::string names;
    for (const Card& card : fastest_cards(cards_on(ports, settings, address)))
      names += card.name() + ";";
    return names;
  };
  EXPECT_EQ(best({}), "b port 1;b port 2;bb port 1;");
  EXPECT_EQ(best({{"verbs_device", "a"}}), "a port 1;");
  EXPECT_EQ(best({{"verbs_device", "a, bb"}}), "bb port 1;");
  EXPECT_EQ(best({{"verbs_port", "2"}}), "b port 2;");
  EXPECT_EQ(best({{"verbs_device", "c"}}), "");
  EXPECT_EQ(best({}, "192.0.2.1"), "a port 1;");
  EXPECT_EQ(best({}, "127.0.0.1"), best({}));
}

TEST(Cards, RdmaCmIsLeftOutWhereItIsMissingOrCannotDoWhatIsAsked) {
  FakeHost machine({{"a", "RoCE", "25", "192.0.2.1"}});
  const auto by_ip = [&](const Settings& settings) {
    return find_cards(machine.host, settings).at(0).by_ip;
  };
  EXPECT_TRUE(by_ip({{"verbs_traffic_class", "8"}, {"verbs_connect", "auto"}}));
  EXPECT_FALSE(by_ip({{"verbs_service_level", "0"}}));
  EXPECT_FALSE(by_ip({{"verbs_gid_index", "3"}}));
  std::filesystem::remove(machine.root / "dev/infiniband/rdma_cm");
  EXPECT_FALSE(by_ip({}));
}

TEST(Cards, WorkersTakeTurnsAtThoseThatAreNearThem) {
  const Cards cards = cards_on({{.device = "a", .near_cpus = "0-3"},
                                {.device = "b", .near_cpus = "0-3"},
                                {.device = "c", .near_cpus = "4,6-7"}});
  const auto turns = [&](const std::vector<std::uint32_t>& cpus) {
    std::string names;
    for (std::size_t turn = 0; turn < 4; ++turn)
      names += cards.at(nearest_card(cards, cpus, turn)).device;
    return names;
  };
  EXPECT_EQ(turns({2}), "abab");
  EXPECT_EQ(turns({7}), "cccc");
  EXPECT_EQ(turns({5}), "abca");
  EXPECT_EQ(turns({0, 4}), "abca");
}

TEST(TransportSettings, VariablesFillTheGapsAndEachMistakeIsNamed) {
  ::setenv("TESTED_VERBS_PORT", "2", 1);
  ::setenv("TESTED_VERBS_DEVICE", "b", 1);
  EXPECT_EQ(complete_settings({{"verbs_device", "a"}, {"verbs_gid_index", ""}}, "TESTED_"),
            (Settings{{"verbs_device", "a"}, {"verbs_port", "2"}}));
  ::setenv("TESTED_VERBS_PORT", "2x", 1);
  const auto refusal = [](const Settings& given, const char* words) {
    EXPECT_THAT([&] { complete_settings(given, "TESTED_"); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
  };
  refusal({}, "TESTED_VERBS_PORT must be a whole number from 1 to 255, not '2x'");
  ::unsetenv("TESTED_VERBS_PORT");
  refusal({{"verbs_service_level", "16"}},
          "verbs_service_level must be a whole number from 0 to 15");
  refusal({{"verbs_connect", "cm"}}, "must be auto or direct");
  refusal({{"verbs-port", "1"}}, "no transport has the setting 'verbs-port'");
}

TEST(TransportSettings, ThoseOfBothEndsAreTheNodesOrElseTheClients) {
  const Settings node{{"verbs_device", "n"}, {"verbs_traffic_class", "1"}};
  const Settings client{
      {"verbs_port", "2"}, {"verbs_traffic_class", "2"}, {"verbs_service_level", "3"}};
  EXPECT_EQ(to_string(agree_settings(node, node, client)),
            "verbs_device=n, verbs_service_level=3, verbs_traffic_class=1");
  EXPECT_EQ(to_string(agree_settings(client, node, client)),
            "verbs_port=2, verbs_service_level=3, verbs_traffic_class=1");
  EXPECT_EQ(agree_settings({}, {}, {{"verbs_service_level", "99"}}), Settings{});
}

}  // namespace
}  // namespace rdmalib::test
