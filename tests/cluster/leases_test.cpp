// Getting cores from a resource manager.

#include <atomic>
#include <future>

#include "common/control/ids.hpp"
#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

class Leases : public Cluster {
 protected:
  bool waiting_becomes(int count) const {
    const std::string line = "\nrfaas_waiting_requests " + std::to_string(count) + "\n";
    return eventually([&] { return http("/metrics").body.find(line) != std::string::npos; });
  }
};

TEST_F(Leases, StayOnOneNodeWhereTheyFitAndSpreadWhereTheyDoNot) {
  start_manager();
  join_node("a");
  join_node("b", {"--cores", "3"});
  Lease lease = client().lease(cores(3));
  EXPECT_EQ(status(), "a up 2/2, b up 0/3");
  lease.resize(5);
  EXPECT_TRUE(works(lease));
  EXPECT_EQ(status(), "a up 0/2, b up 0/3");
  lease.resize(1);
  EXPECT_TRUE(status_becomes("a up 2/2, b up 2/3"));
  EXPECT_EQ(lease.release().calls, lease.release().calls);

  EXPECT_TRUE(works(client().lease(cores(5))));
  EXPECT_TRUE(throws([&] { static_cast<void>(client().lease(cores(6))); }, ErrorCode::NoCapacity,
                     "6 cores"));
  LeaseOptions flexible = cores(6);
  flexible.min_cores = 2;
  ASSERT_TRUE(status_becomes("a up 2/2, b up 3/3"));
  EXPECT_EQ(client().lease(flexible).cores(), 5U);
}

TEST_F(Leases, GoToANodeThatAlreadyHoldsTheLibrary) {
  start_manager();
  join_node("tight", {"--cores", "1"});
  join_node("warm").client().lease(cores(1)).release();
  recorded(1);
  EXPECT_EQ(client().lease(cores(1)).node(), "warm");
  LeaseOptions other = cores(1);
  other.library = library("functions");
  ASSERT_TRUE(status_becomes("tight up 1/1, warm up 2/2"));
  EXPECT_EQ(client().lease(other).node(), "tight");
}

TEST_F(Leases, WaitInOrderAndAClientThatDiesGivesUpItsPlace) {
  start_manager();
  join_node("a");
  Lease holder = client().lease(cores(2));
  const auto queue = [&] {
    return std::async(std::launch::async, [&] { return client().lease(cores(2, hang_timeout)); });
  };
  auto first = queue();
  ASSERT_TRUE(waiting_becomes(1));
  {
    control::EventLoop loop;
    const auto quitter =
        control::Peer::dial(loop, address.host, address.port, keys.owner(), hang_timeout, {});
    quitter->ask(wire::Place{.cores = 2, .wait = hang_timeout}, [](const auto& /*answer*/) {});
    control::test::await(loop, *quitter, wire::ListNodes{});
    ASSERT_TRUE(waiting_becomes(2));
  }
  ASSERT_TRUE(waiting_becomes(1));
  auto second = queue();
  ASSERT_TRUE(waiting_becomes(2));

  holder.release();
  holder = first.get();
  EXPECT_EQ(second.wait_for(0s), std::future_status::timeout);
  holder.release();
  EXPECT_TRUE(works(second.get()));
}

TEST_F(Leases, AGrantIsHeldAtTheNodeAtOnceAndExpiresIfItIsNotClaimed) {
  start_manager({"--grant-timeout", "2"});
  const Manager& node = join_node("a");
  Connection direct({node.host(), node.port()}, home / "key");
  const wire::Grant grant = connection().ask(wire::Place{.cores = 2}).grants.at(0);
  EXPECT_EQ(direct.ask(wire::DescribeNode{}).free_cores, 0U);

  EXPECT_TRUE(status_becomes("a up 2/2"));
  const wire::Acquire late{.share = grant.share, .granted = true};
  EXPECT_TRUE(is_error(direct.attempt(late), ErrorCode::NoCapacity, "expired"));
  EXPECT_TRUE(recorded(0).empty());
}

TEST_F(Leases, EndWhenTheirClientStopsRenewingThem) {
  start_manager();
  const Manager& node = join_node("a");
  control::EventLoop loop;
  const auto silent = control::Peer::dial(loop, node.host(), node.port(), keys.owner(), 1s, {});
  const wire::Id share = connection().ask(wire::Place{.cores = 2}).grants.at(0).share;
  control::test::await(loop, *silent, wire::Acquire{.share = share, .granted = true});
  EXPECT_EQ(recorded(1).size(), 1U);
  EXPECT_EQ(status(), "a up 2/2");
}

TEST_F(Leases, RacingClientsNeverOverbookEvenWithSomeComingThroughADatabase) {
  start_manager();
  const std::string database = database_of(home, {&join_node("a"), &join_node("b")});
  std::map<std::string, std::atomic<int>> held;
  held["a"] = held["b"] = 0;
  const auto race = [&](const Client& racer, unsigned count) {
    for (int round = 0; round < 10; ++round) {
      const Lease lease = racer.lease(cores(count, hang_timeout));
      for (unsigned i = 0; i < count; ++i) EXPECT_LE(++held.at(lease.node(i)), 2);
      EXPECT_TRUE(works(lease));
      for (unsigned i = 0; i < count; ++i) --held.at(lease.node(i));
    }
  };
  std::vector<std::future<void>> racers;
  for (const unsigned count : {1U, 2U, 3U, 1U})
    racers.push_back(std::async(std::launch::async, race, client(), count));
  for (const unsigned count : {1U, 2U}) {
    racers.push_back(std::async(std::launch::async, race,
                                Client::from_database(database, {.key_file = home / "key"}),
                                count));
  }
  for (auto& racer : racers) racer.get();
  EXPECT_TRUE(status_becomes("a up 2/2, b up 2/2"));
}

TEST_F(Leases, CarryOnAcrossARestartOfTheResourceManager) {
  const Words flags{"-i", database_of(home, {&start_node("listed")})};
  start_manager(flags);
  join_node("registered");
  const Client same_client = client();
  const Lease lease = same_client.lease(cores(3, hang_timeout));
  const std::string before = status();

  kill_manager();
  EXPECT_TRUE(works(lease));
  start_manager(flags);
  ASSERT_TRUE(status_becomes(before));
  EXPECT_EQ(connection().ask(wire::ListLeases{}).rows.at(0).cores, 3U);
  EXPECT_TRUE(is_error(connection().attempt(wire::Place{.cores = 2}), ErrorCode::NoCapacity,
                       "other leases"));
  EXPECT_TRUE(works(same_client.lease(cores(1))));
  EXPECT_TRUE(works(lease));
}

TEST_F(Leases, AStoppedResourceManagerHoldsUpNoCallAndHangsNoClient) {
  start_manager({"--node-timeout", "0.5"});
  join_node("a");
  const Lease lease = client().lease(cores(1, hang_timeout));
  manager->signal(SIGSTOP);
  const auto ask = [&] {
    static_cast<void>(
        Client::connect(to_string(address), {.key_file = home / "key", .peer_timeout = 1s})
            .lease(cores(1)));
  };
  EXPECT_TRUE(throws(ask, ErrorCode::Unreachable, ""));
  EXPECT_TRUE(works(lease));
  manager->signal(SIGCONT);
  EXPECT_TRUE(status_becomes("a up 1/2"));
}

TEST_F(Leases, ATenantIsKeptToSandboxedNodesItsQuotaAndItsOwnLeases) {
  keys.issue("ada", 3, home / "ada");
  start_manager();
  join_node("a", {"--sandbox", "bubblewrap"});
  join_node("b", {"--sandbox", "bubblewrap"});
  join_node("plain", {"--cores", "3"});
  Lease theirs = client("ada").lease(cores(3));
  EXPECT_TRUE(works(theirs));
  EXPECT_THAT(status(), HasSubstr("plain up 3/3"));
  Connection ada = connection("ada");
  EXPECT_TRUE(is_error(ada.attempt(wire::Place{.cores = 1}), ErrorCode::NoCapacity, "quota of 3"));

  Lease owners = client().lease(cores(2));
  EXPECT_EQ(ada.ask(wire::ListLeases{}).rows.size(), 1U);
  EXPECT_EQ(connection().ask(wire::ListLeases{}).rows.size(), 2U);
  owners.release();
  theirs.release();
  recorded(2);
  EXPECT_THAT(ada.ask(wire::ListUsage{}).rows,
              testing::ElementsAre(testing::Field(&wire::UsageRow::tenant, "ada")));
  EXPECT_TRUE(is_error(ada.attempt(wire::ListUsage{.tenant = "owner"}), ErrorCode::AccessDenied,
                       "owner's key"));

  const Lease last = client("ada").lease(cores(1));
  const std::uint64_t microseconds = hang_timeout / std::chrono::microseconds(1);
  std::uint64_t slept = 0;
  Future call = last.function("nap").async(std::span(&microseconds, 1), std::span(&slept, 1));
  keys.revoke("ada");
  EXPECT_TRUE(is_error(ada.attempt(wire::Place{.cores = 1}), ErrorCode::AccessDenied, "revoked"));
  EXPECT_THAT([&] { call.get(); }, testing::ThrowsMessage<Error>(HasSubstr("ada was revoked")));
}

}  // namespace
}  // namespace rfaas::test
