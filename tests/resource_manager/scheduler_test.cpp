#include "server/resource_manager/lease_scheduler.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "tests/resource_manager/ids.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;
using test::digest;
using test::id;
using testing::HasSubstr;
using Ticket = LeaseScheduler::Ticket;

class Scheduling : public testing::Test {
 protected:
  void add(const std::string& name, wire::Join join, Room limit = {}) {
    if (join.memory_mib == 0) join.memory_mib = join.cores * 100;
    ledger.add(name, {name, 1}, join, limit);
    run_until_idle();
  }
  void add(const std::string& name, std::uint32_t cores) { add(name, {.cores = cores}); }

  Ticket ask(const wire::Place& place, const std::string& tenant = "owner",
             std::uint32_t quota = 0) {
    const Ticket ticket = scheduler.submit(place, tenant, quota, now);
    run_until_idle();
    return ticket;
  }

  /// Lets the nodes answer.
  void run_until_idle() {
    for (scheduler.advance(now); !asked.empty() && !nodes_are_slow; scheduler.advance(now)) {
      const auto [node, request] = asked.front();
      asked.pop_front();
      if (refusing.contains(node)) {
        scheduler.refused(request.share, {ErrorCode::NoCapacity, "it is full"}, now);
      } else {
        scheduler.reserved(request.share);
      }
    }
  }
  void pass(std::chrono::milliseconds time) {
    now += time;
    run_until_idle();
  }
  void release(Ticket ticket) {
    for (const wire::Grant& grant : std::get<wire::Placed>(answers.at(ticket)).grants) {
      ledger.update(grant.node, {.share = grant.share, .state = wire::ShareState::Ended});
    }
    run_until_idle();
  }

  /// Such as "a:2 b:1", "waiting", or an error's message.
  std::string outcome(Ticket ticket) const {
    if (!answers.contains(ticket)) return "waiting";
    if (const auto* error = std::get_if<Error>(&answers.at(ticket))) return error->what();
    auto grants = std::get<wire::Placed>(answers.at(ticket)).grants;
    std::ranges::sort(grants, {}, &wire::Grant::node);
    std::string text;
    for (const wire::Grant& grant : grants) {
      text += (text.empty() ? "" : " ") + grant.node + ":" + std::to_string(grant.cores);
    }
    return text;
  }
  std::string final_outcome(Ticket ticket) {
    pass(1s);
    return outcome(ticket);
  }

  LeaseScheduler::Time now;
  std::uint64_t ids = 0;
  std::deque<std::pair<std::string, wire::Reserve>> asked;
  std::vector<std::string> withdrawn_from;
  NodeNames refusing;
  bool nodes_are_slow = false;
  std::map<Ticket, LeaseScheduler::Answer> answers;
  Ledger ledger;
  LeaseScheduler scheduler{
      ledger,
      {[this] { return id(++ids); },
       [this](const std::string& node, const auto& request) { asked.emplace_back(node, request); },
       [this](const std::string& node, const auto& /*share*/) { withdrawn_from.push_back(node); },
       [this](Ticket ticket, const auto& answer) { answers.emplace(ticket, answer); }},
      {.max_requests = 8}};
};

TEST_F(Scheduling, ALeaseGoesToTheOneNodeThatFitsMostTightlyOrElseToFewNodes) {
  add("large", 8);
  add("middle", 4);
  add("small", 2);
  const Ticket first = ask({.cores = 3});
  EXPECT_EQ(outcome(first), "middle:3");
  release(first);
  EXPECT_EQ(outcome(ask({.cores = 10})), "large:8 small:2");
}

TEST_F(Scheduling, ANodeThatHoldsTheTenantsLibraryIsPreferredUnlessThatSplitsTheLease) {
  const std::vector<wire::CachedLibrary> cached{{"owner", digest(1)}, {"ada", digest(2)}};
  add("bare", 2);
  add("holder", {.cores = 4, .state = {.libraries = cached}});
  add("huge", 16);
  EXPECT_EQ(outcome(ask({.cores = 1, .library = digest(1)})), "holder:1");
  EXPECT_EQ(outcome(ask({.cores = 1, .library = digest(2)})), "bare:1");
  EXPECT_EQ(outcome(ask({.cores = 5, .library = digest(1)})), "huge:5");
  EXPECT_EQ(outcome(ask({.cores = 12, .library = digest(1)})), "holder:3 huge:9");
}

TEST_F(Scheduling, MemoryLimitsHowManyOfANodesCoresCanBeUsed) {
  add("lean", {.cores = 8, .memory_mib = 1000});
  add("rich", {.cores = 2, .memory_mib = 8000});
  EXPECT_EQ(outcome(ask({.cores = 4, .memory_mib_per_core = 500})), "lean:2 rich:2");
  EXPECT_THAT(final_outcome(ask({.cores = 1})), HasSubstr("the cores or the memory"));
}

TEST_F(Scheduling, NoMoreIsPlacedThanTheOperatorHasLent) {
  add("a", {.cores = 8, .memory_mib = 8000}, {2, 1000});
  add("b", {.cores = 1}, {64, 0});
  EXPECT_EQ(outcome(ask({.cores = 9, .min_cores = 1})), "a:2 b:1");
  EXPECT_EQ(ledger.find("a")->held_memory_mib, 1000U);
}

TEST_F(Scheduling, TenantsGoOnlyWhereTheyAreAdmittedAndNodesCanBeAvoided) {
  add("private", 2);
  EXPECT_THAT(final_outcome(ask({.cores = 1}, "ada")), HasSubstr("no node takes work from ada"));
  add("shared", {.cores = 4, .admits_tenants = true});
  EXPECT_EQ(outcome(ask({.cores = 1}, "ada")), "shared:1");
  EXPECT_EQ(outcome(ask({.cores = 1, .avoid = {"private"}})), "shared:1");
}

TEST_F(Scheduling, RequestsAreServedInOrderEvenIfALaterOneWouldFit) {
  add("a", 4);
  const Ticket holder = ask({.cores = 3});
  const Ticket large = ask({.cores = 4, .wait = 60s});
  const Ticket small = ask({.cores = 1, .wait = 60s});
  EXPECT_THAT(final_outcome(ask({.cores = 1})), HasSubstr("earlier requests are waiting"));
  release(holder);
  EXPECT_EQ(outcome(large), "a:4");
  EXPECT_EQ(outcome(small), "waiting");
  release(large);
  EXPECT_EQ(outcome(small), "a:1");
}

TEST_F(Scheduling, TheLineMovesOnWhenARequestReachesItsDeadlineOrIsAbandoned) {
  add("a", 2);
  ask({.cores = 1});
  const Ticket timed = ask({.cores = 2, .wait = 5s});
  const Ticket abandoned = ask({.cores = 2, .wait = 60s});
  const Ticket last = ask({.cores = 1, .wait = 60s});
  EXPECT_EQ(scheduler.next_wake(), now + 5s);
  pass(4999ms);
  EXPECT_EQ(outcome(timed), "waiting");
  pass(1ms);
  EXPECT_EQ(std::get<Error>(answers.at(timed)).code(), ErrorCode::NoCapacity);
  scheduler.abandon(abandoned);
  run_until_idle();
  EXPECT_EQ(outcome(last), "a:1");
  EXPECT_FALSE(answers.contains(abandoned));
}

TEST_F(Scheduling, ARequestLargerThanTheClusterWaitsForNodesAndHoldsNobodyUp) {
  add("a", 2);
  const Ticket huge = ask({.cores = 5, .wait = 60s});
  EXPECT_EQ(outcome(ask({.cores = 1})), "a:1");
  add("b", 4);
  EXPECT_EQ(outcome(huge), "a:1 b:4");
}

TEST_F(Scheduling, AQuotaHoldsAcrossNodesAndHoldsNobodyElseUp) {
  add("a", {.cores = 2, .admits_tenants = true});
  add("b", {.cores = 4, .admits_tenants = true});
  EXPECT_THROW(ask({.cores = 4}, "ada", 3), Error);
  const Ticket first = ask({.cores = 2}, "ada", 3);
  const Ticket blocked = ask({.cores = 2, .wait = 60s}, "ada", 3);
  EXPECT_EQ(outcome(ask({.cores = 3, .min_cores = 1}, "ada", 3)), "b:1");
  EXPECT_EQ(outcome(ask({.cores = 1})), "b:1");
  EXPECT_THAT(final_outcome(ask({.cores = 1}, "ada", 3)),
              HasSubstr("ada holds 3 cores of its quota of 3"));
  release(first);
  EXPECT_EQ(outcome(blocked), "a:2");
}

TEST_F(Scheduling, ALeaseOnADrainingNodeMovesAheadOfTheLineAndDespiteItsQuota) {
  add("a", {.cores = 1, .admits_tenants = true});
  add("b", {.cores = 2, .admits_tenants = true});
  ask({.lease = id(1), .cores = 1}, "ada", 1);
  ask({.cores = 1});
  const Ticket waiting = ask({.cores = 2, .wait = 60s});
  ledger.drain("a");
  EXPECT_EQ(outcome(ask({.lease = id(1), .cores = 1}, "ada", 1)), "b:1");
  EXPECT_EQ(outcome(waiting), "waiting");
}

TEST_F(Scheduling, NoGrantIsToldOfUntilEveryNodeHasSetItsPartAside) {
  add("a", 1);
  add("b", 1);
  nodes_are_slow = true;
  const Ticket ticket = ask({.cores = 2});
  scheduler.reserved(asked.at(0).second.share);
  EXPECT_EQ(final_outcome(ticket), "waiting");
  scheduler.abandon(ticket);
  EXPECT_EQ(withdrawn_from.size(), 2U);
  EXPECT_EQ(ledger.free_cores(), 2U);
}

TEST_F(Scheduling, ARefusalSendsTheRequestElsewhereAndTheNodeIsTriedAgainLater) {
  add("a", 1);
  add("b", 2);
  refusing = {"a"};
  EXPECT_EQ(outcome(ask({.cores = 1})), "b:1");
  EXPECT_THAT(final_outcome(ask({.cores = 2})), HasSubstr("a did not set them aside: it is full"));
  const Ticket patient = ask({.cores = 2, .wait = 60s});
  refusing.clear();
  EXPECT_EQ(final_outcome(patient), "a:1 b:1");
}

TEST_F(Scheduling, NonsenseAndFloodsAreRefusedAtOnce) {
  EXPECT_THROW(ask({.cores = 0}), Error);
  EXPECT_THROW(ask({.cores = 1, .min_cores = 2}), Error);
  EXPECT_THROW(ask({.cores = 2, .memory_mib_per_core = UINT64_MAX / 2 + 1}), Error);
  for (int i = 0; i < 8; ++i) ask({.cores = 1, .wait = std::chrono::milliseconds::max()});
  EXPECT_THROW(ask({.cores = 1}), Error);
  pass(24h);
  EXPECT_EQ(scheduler.waiting(), 8U);
}

TEST(Placement, AgreesWithLookingAtEveryNode) {
  std::mt19937 random(7);
  const auto below = [&random](std::uint32_t limit) {
    return static_cast<std::uint32_t>(random() % limit);
  };
  for (int round = 0; round < 2000; ++round) {
    Ledger ledger;
    for (std::uint32_t node = below(12); node > 0; --node) {
      wire::Join join{.cores = 1 + below(8), .memory_mib = 8 + below(40)};
      join.state.shares = {
          {.state = wire::ShareState::Running, .cores = below(2), .memory_mib = below(9)}};
      join.state.libraries = {{{"owner", digest(below(3))}}};
      ledger.add(std::to_string(node), {}, join, {});
    }
    const std::uint32_t cores = 1 + below(20);
    const Demand demand{cores, 1 + below(cores), below(8)};
    const NodeNames avoid{std::to_string(below(12))};
    const auto usable = [&](const NodeRecord& node) -> std::uint64_t {
      const auto each =
          demand.memory_mib_per_core > 0 ? demand.memory_mib_per_core : node.fair_share();
      return avoid.contains(node.name)
                 ? 0
                 : std::min<std::uint64_t>(node.free().cores, node.free().memory_mib / each);
    };
    std::uint64_t all = 0;
    std::uint64_t most = 0;
    bool a_holder_fits = false;
    for (const auto& [name, node] : ledger.nodes()) {
      all += usable(node);
      most = std::max(most, usable(node));
      a_holder_fits |= usable(node) >= cores && node.libraries[0].digest == digest(0);
    }

    const std::vector<Pick> picks = ledger.choose(demand, {"owner", digest(0)}, avoid);
    std::uint64_t got = 0;
    NodeNames used;
    for (const auto& [node, taken] : picks) {
      ASSERT_TRUE(taken > 0 && taken <= usable(*node) && used.insert(node->name).second) << round;
      got += taken;
    }
    ASSERT_EQ(got, all < demand.min_cores ? 0 : std::min<std::uint64_t>(all, cores)) << round;
    ASSERT_TRUE(most < cores || picks.size() == 1) << round;
    ASSERT_TRUE(!a_holder_fits || picks[0].node->libraries[0].digest == digest(0)) << round;
  }
}

}  // namespace
}  // namespace rfaas::cluster
