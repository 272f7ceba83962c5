// How packets are addressed and marked, and what a card is told in order to be fast.

#include <gmock/gmock.h>

#include <future>

#include "tests/verbs/rig.hpp"

namespace rdmalib::verbs::test {
namespace {

/// What the kernel has for each end.
std::array<ibv_ah_attr, 2> paths_of(const Rig& rig) {
  rig.client().send(head_of(1), {});
  EXPECT_EQ(number_of(rig.pair.receive(rig.server())), 1U);
  const auto path_of = [](const Connection& end) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr first{};
    EXPECT_EQ(ibv_query_qp(internals(end).get(), &attributes, IBV_QP_AV, &first), 0);
    return attributes.ah_attr;
  };
  return {path_of(rig.client()), path_of(rig.server())};
}

TEST(VerbsPaths, RoceGoesInTheLosslessClassAtBothEndsUnlessAnotherIsNamed) {
  for (const std::string how : {"auto", "direct"}) {
    for (const std::string named : {"", "0", "40"}) {
      const Rig rig({},
                    complete_settings({{"verbs_connect", how}, {"verbs_traffic_class", named}}));
      for (const ibv_ah_attr& path : paths_of(rig)) {
        EXPECT_EQ(path.grh.traffic_class, named.empty() ? 106 : std::stoi(named)) << how;
      }
    }
  }
}

TEST(VerbsPaths, InfinibandGoesByLidAloneWithTheServiceLevelThatIsNamed) {
  const Rig rig({.infiniband = true}, {{"verbs_service_level", "5"}});
  const std::vector<ibv_ah_attr> paths = StrictCard::take_counts().paths;
  ASSERT_EQ(paths.size(), 2U);
  for (const ibv_ah_attr& path : paths) {
    EXPECT_EQ(path.dlid, strict_lid);
    EXPECT_EQ(path.sl, 5);
    EXPECT_EQ(path.is_global, 0);
  }
}

TEST(VerbsPaths, InfinibandUsesAPartitionOfWhichThePortIsAFullMember) {
  const Rig rig({.infiniband = true}, {{"verbs_connect", "direct"}});
  EXPECT_THAT(StrictCard::take_counts().partitions, testing::ElementsAre(1, 1));
}

TEST(VerbsPaths, AGidIndexIsUsedAsNamedOrRefusedByName) {
  {
    const Rig rig({.infiniband = true}, {{"verbs_gid_index", "1"}});
    const ibv_ah_attr path = StrictCard::take_counts().paths.at(0);
    EXPECT_EQ(path.is_global, 1);
    EXPECT_EQ(path.grh.sgid_index, 1);
  }
  EXPECT_THAT([] { open_listener({{"verbs_gid_index", "200"}}); },
              testing::ThrowsMessage<TransportError>(testing::HasSubstr("no GID at index 200")));
}

TEST(VerbsPaths, ACallerWithoutRdmaCmThatSendsNonsenseIsDropped) {
  const auto door = open_listener({{"verbs_connect", "direct"}});
  auto accepted = std::async(std::launch::async,
                             [&] { return door->accept(token, base::after(hang_timeout)); });
  const base::Descriptor socket =
      tcp::dial_listener(door->endpoint(), token, base::after(hang_timeout), {});
  const auto nonsense = pattern(sizeof(IntroductionBytes), 1);
  ASSERT_EQ(::send(socket.get(), nonsense.data(), nonsense.size(), 0), std::ssize(nonsense));
  const auto client = rdmalib::connect(door->endpoint(), token, base::after(hang_timeout));
  EXPECT_NE(accepted.get(), nullptr);
}

TEST(VerbsSpeed, MemoryHasRelaxedOrderingUnlessAtomicsUseIt) {
  const Rig rig;
  StrictCard::take_counts();
  const Buffer plain(rig.client(), 1000, 1, default_access);
  const Buffer counters(rig.client(), 8, 1, all_access);
  EXPECT_EQ(StrictCard::take_counts().relaxed_bytes, 1000U);
}

TEST(VerbsSpeed, QueuesDoWithoutLocksWhileTheCardHasThreadDomains) {
  const Rig rig({.thread_domains = 2});
  const auto lockless_polls = [](const Pair& pair) {
    StrictCard::take_counts();
    pair.client->send(head_of(1), pattern(100, 1));
    EXPECT_TRUE(same(pair.receive(*pair.server).subspan(head_size), pattern(100, 1)));
    return StrictCard::take_counts().lockless_polls;
  };
  EXPECT_GT(lockless_polls(rig.pair), 0U);
  EXPECT_EQ(lockless_polls(Pair(*open_listener())), 0U);
}

}  // namespace
}  // namespace rdmalib::verbs::test
