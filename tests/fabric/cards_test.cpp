// Leases between hosts that seem to have EFA or Slingshot, for which the strict provider stands in.

#include <gmock/gmock.h>

#include "tests/support/fake_host.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

using testing::HasSubstr;

class CardsOfLibfabric : public testing::Test {
 protected:
  /// A benchmarker with no settings, on a host like the node's.
  Finished call(const std::string& provider, const std::vector<FakeHost::Port>& cards,
                Words at_node = {}, Words at_client = {}, const std::string& cores = "4") {
    const FakeHost far(cards);
    const FakeHost near(cards);
    for (Words* variables : {&at_node, &at_client}) {
      variables->insert(variables->end(),
                        {"FI_STRICT_POSES_AS=" + provider, "FI_STRICT_NOTES=" + home / "notes"});
    }
    const Manager node(home, "far", {"--spares", "1", "--cores", cores},
                       {.environment = at_node, .launcher = far.launcher()});
    return run({program("parallel_invocations"), "--cores", cores, "--repetitions", "3",
                "--hot-timeout", "0", "--size", "20000", "--verbose", "--key-file", key_file(home),
                "--executors-database", database_of(home, {&node})},
               {.environment = at_client, .launcher = near.launcher()}, std::chrono::minutes(20));
  }

  /// How many endpoints, at both ends together, the provider noted with these words.
  [[nodiscard]] std::size_t endpoints(const std::string& words) const {
    const std::string notes = read_file(home / "notes");
    std::size_t count = 0;
    for (std::size_t at = 0; (at = notes.find(words, at)) != std::string::npos; ++at) ++count;
    return count;
  }

  static Words in_step(const std::string& vnis) {
    return {"SLINGSHOT_VNIS=" + vnis, "SLINGSHOT_DEVICES=cxi0,cxi1", "SLINGSHOT_SVC_IDS=4,5"};
  }

  TemporaryFolder home;
};

TEST_F(CardsOfLibfabric, AutoTakesEfaAndUsesEachCard) {
  const Finished client = call("efa", {{"efa0", "EFA"}, {"efa1", "EFA"}});
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_THAT(client.errors, HasSubstr("using fabric on efa0 port 1 (EFA, 100 Gb/s), efa1 port 1"));
  EXPECT_EQ(endpoints("efa0-rdm"), 4U);
  EXPECT_EQ(endpoints("efa1-rdm"), 4U);
}

TEST_F(CardsOfLibfabric, APairThatFailsLeavesTheOthersInUse) {
  const Finished client =
      call("cxi", {{"cxi0", "Slingshot"}, {"cxi1", "Slingshot"}}, in_step("7"),
           {"SLINGSHOT_VNIS=7", "SLINGSHOT_DEVICES=cxi0", "SLINGSHOT_SVC_IDS=4"});
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_THAT(
      client.errors,
      HasSubstr("using fabric on cxi0 port 1 (Slingshot, 100 Gb/s), since cxi1 port 1 failed"));
}

TEST_F(CardsOfLibfabric, StepsOfOneJobMeetOnItsVni) {
  const Finished client =
      call("cxi", {{"cxi0", "Slingshot"}, {"cxi1", "Slingshot"}}, in_step("11,7"), in_step("12,7"));
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_EQ(endpoints("cxi0 service 4 vni 7"), 4U);
  EXPECT_EQ(endpoints("cxi1 service 5 vni 7"), 4U);
}

TEST_F(CardsOfLibfabric, EndsOnDifferentVnisAreToldSoAndCallOverTcp) {
  const Finished client = call("cxi", {{"cxi0", "Slingshot"}}, in_step("11"));
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_THAT(client.errors,
              testing::ContainsRegex("using tcp, since .*the default VNI .* on VNI 11 .*job_vni"));
}

TEST_F(CardsOfLibfabric, ALargeLeaseFitsInOneCard) {
  const Finished client = call("efa", {{"efa0", "EFA"}}, {}, {}, "1000");
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_THAT(client.errors, HasSubstr("using fabric"));
  EXPECT_EQ(endpoints("efa0-rdm"), 2 * 125U);
}

}  // namespace
}  // namespace rfaas::test
