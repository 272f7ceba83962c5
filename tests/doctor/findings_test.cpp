// What is made of a machine's cards, and of its nodes' figures.

#include <gmock/gmock.h>

#include "cli/doctor/ratings.hpp"
#include "rdmalib/transport/backend.hpp"
#include "tests/support/fake_host.hpp"

namespace rfaas::test {
namespace {

using Status = rdmalib::Finding::Status;
using testing::ContainsRegex;
using testing::HasSubstr;

class Card : public testing::Test {
 protected:
  /// A line for each finding with this status.
  [[nodiscard]] std::string found(Status status, bool needed = false) const {
    std::string text;
    for (const auto& finding : rdmalib::find_backend(rdmalib::TransportKind::Verbs)
                                   ->examine(machine.host, settings, needed)) {
      if (finding.status == status) text += finding.detail + ": " + finding.advice + "\n";
    }
    return text;
  }

  FakeHost machine{{{"mlx5_0", "InfiniBand", "100", "192.0.2.1"}}};
  rdmalib::Settings settings;
};

TEST_F(Card, ThatWorksNeedsNoFix) {
  EXPECT_THAT(found(Status::Ok), HasSubstr("mlx5_0 has the address 192.0.2.1 on ib0"));
  EXPECT_EQ(found(Status::Warning) + found(Status::Broken, true), "");
}

TEST_F(Card, ThatIsAbsentIsFineUnlessVerbsIsAskedFor) {
  machine.host = {machine.root / "empty", {{"lo", "127.0.0.1", "", true}}, 65536};
  EXPECT_EQ(found(Status::Warning) + found(Status::Broken), "");
  EXPECT_THAT(found(Status::Broken, true), HasSubstr("no RDMA device"));
}

TEST_F(Card, WithNoLinkIsToldApartFromOneWithNoSubnetManager) {
  machine.host.addresses[0].up = false;
  machine.put("sys/class/infiniband/mlx5_0/ports/1/state", "2: INIT");
  EXPECT_THAT(found(Status::Warning), ContainsRegex("port 1 is INIT.*opensm"));
  machine.put("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN");
  machine.put("sys/class/infiniband/mlx5_0/ports/1/phys_state", "2: Polling");
  EXPECT_THAT(found(Status::Broken, true), ContainsRegex("is DOWN .physically Polling.*cable"));
  EXPECT_EQ(found(Status::Broken), "");
}

TEST_F(Card, WithASparePortIsNotBroken) {
  machine.put("sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN");
  EXPECT_THAT(found(Status::Warning, true), HasSubstr("port 2 is DOWN"));
  EXPECT_EQ(found(Status::Broken, true), "");
}

TEST_F(Card, NeedsAnAddressOnlyOnEthernet) {
  machine.host.addresses.clear();
  EXPECT_EQ(found(Status::Warning), "");
  machine.add({"roce0", "RoCE"});
  EXPECT_THAT(found(Status::Warning), HasSubstr("roce0 has no IP address"));
}

TEST_F(Card, ThatIsNamedAndIsNotThereIsAFault) {
  settings = {{"verbs_device", "mlx5_9"}};
  EXPECT_THAT(found(Status::Broken), HasSubstr("mlx5_0 port 1 is left out by verbs_device=mlx5_9"));
}

TEST_F(Card, WithNoDeviceFileNamesItsModule) {
  std::filesystem::remove_all(machine.root / "dev");
  EXPECT_THAT(found(Status::Ok), HasSubstr("connects without rdma_cm"));
  EXPECT_THAT(found(Status::Broken), ContainsRegex("uverbs-mlx5_0.*modprobe ib_uverbs"));
}

TEST_F(Card, NeedsLockedMemory) {
  machine.host.lockable_bytes = 8 << 20;
  EXPECT_THAT(found(Status::Warning), ContainsRegex("8 MiB.*ulimit -l"));
  machine.host.lockable_bytes = 64 << 10;
  EXPECT_THAT(found(Status::Broken), ContainsRegex("64 KiB.*ulimit -l"));
}

TEST(Ratings, ANodeIsComparedWithItsLinkAndWithTheOthersOnItsTransport) {
  std::vector<cli::checks::NodeSpeed> nodes{
      {"a", "verbs", {}, 100'000, 2.0, 90},  {"b", "verbs", {}, 100'000, 2.2, 80},
      {"c", "verbs", {}, 100'000, 2.1, 85},  {"late", "verbs", {}, 100'000, 21, 90},
      {"thin", "verbs", {}, 10'000, 2.0, 9}, {"idle", "verbs", {}, 400'000, 2.0, 80},
      {"far", "tcp", {}, 0, 30, 5},          {.node = "dead", .problem = "refused"}};
  point_out_slow_nodes(nodes);
  std::string problems;
  for (const auto& node : nodes) problems += node.problem + "|";
  EXPECT_EQ(
      problems,
      "|||its round trip is 10.5 times that of the others|it has 11% of the others' bandwidth|"
      "it reaches 20% of its link's rate||refused|");
}

}  // namespace
}  // namespace rfaas::test
