// Leases on the guest's Soft-RoCE devices.

#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>

#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

using namespace std::chrono_literals;

/// Run it through with-more-devices.
class TwoDevices : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(std::filesystem::exists("/sys/class/net/fast1") &&
                ::secure_getenv("RFAAS_TEST_GUEST"));
  }

  static Finished shell(const std::string& script) { return run({"sh", "-ec", script}); }

  /// The devices that have the queue pairs of a lease of two workers, as the kernel lists them.
  std::string devices_used(const Words& flags = {}, const Words& environment = {},
                           ClientOptions options = {}) const {
    const Manager node(home, "node", flags, {.environment = environment});
    options.peer_timeout = hang_timeout;
    const Lease lease = node.client(options).lease({.library = library("functions"),
                                                    .cores = 2,
                                                    .transport = Transport::Verbs,
                                                    .hot_timeout = 0ms});
    const std::string in(20'000, 'x');
    for (unsigned worker = 0; worker < lease.cores(); ++worker) {
      std::string out(in.size(), ' ');
      lease.function("echo").execute(in, out, {.worker = worker});
      EXPECT_TRUE(out == in);
    }
    return shell("rdma resource show qp | awk '/type RC/ { print $2 }' | sort | paste -sd' '")
        .output;
  }

  TemporaryFolder home;
  const std::string all_on_rxe0 = "rxe0/1 rxe0/1 rxe0/1 rxe0/1\n";
};

TEST_F(TwoDevices, WorkersSpreadOverTheFastestWithAndWithoutRdmaCm) {
  EXPECT_EQ(devices_used(), "rxe1/1 rxe1/1 rxe2/1 rxe2/1\n");
  EXPECT_EQ(devices_used({"--verbs-connect", "direct"}), "rxe1/1 rxe1/1 rxe2/1 rxe2/1\n");
}

TEST_F(TwoDevices, AFlagGoesBeforeAKeyAndThatBeforeAVariable) {
  const std::string config = home.write("config", R"({"config": {"verbs_device": "rxe2"}})");
  const auto named = [&](const Words& flags, const std::string& device) {
    return devices_used(flags, {"RFAAS_VERBS_DEVICE=rxe0"},
                        {.transport_settings = {{"verbs_device", device}}});
  };
  EXPECT_EQ(named({}, "rxe0"), all_on_rxe0);
  EXPECT_EQ(named({"-c", config}, "rxe2"), "rxe2/1 rxe2/1 rxe2/1 rxe2/1\n");
  EXPECT_EQ(named({"-c", config, "--verbs-device", "rxe0"}, "rxe0"), all_on_rxe0);
}

TEST_F(TwoDevices, AClientThatNamesOneGetsTheNodesThatMatches) {
  EXPECT_EQ(devices_used({}, {}, {.transport_settings = {{"verbs_device", "rxe0"}}}), all_on_rxe0);
  EXPECT_EQ(devices_used({}, {}, {.source_address = "198.51.100.1"}), all_on_rxe0);
}

TEST_F(TwoDevices, AManagerThatListensOnOneUsesThatOne) {
  EXPECT_EQ(devices_used({"--listen", "198.51.100.1:0"}), all_on_rxe0);
}

TEST_F(TwoDevices, ThoseThatAreDownArePassedOver) {
  shell("ip link set fast1 down; ip link set fast2 down");
  EXPECT_EQ(devices_used(), all_on_rxe0);
  shell("ip link set fast1 up; ip link set fast2 up");
}

TEST(LargeLease, EachOfAThousandWorkersGivesTheRightAnswer) {
  constexpr unsigned workers = 1000;
  const Lease lease = Client::local({.peer_timeout = 10min, .local_cores = workers})
                          .lease({.library = library("functions"),
                                  .cores = workers,
                                  .transport = Transport::Verbs,
                                  .hot_timeout = 0ms,
                                  .load_timeout = 10min});
  std::vector<std::uint64_t> in(workers);
  std::iota(in.begin(), in.end(), 1);
  std::vector<std::uint64_t> out(workers);
  std::vector<Future> calls;
  for (unsigned worker = 0; worker < workers; ++worker) {
    calls.push_back(lease.function("echo").async(std::span(&in[worker], 1),
                                                 std::span(&out[worker], 1), {.worker = worker}));
  }
  for (Future& call : calls) call.get();
  EXPECT_EQ(out, in);
}

}  // namespace
}  // namespace rfaas::test
