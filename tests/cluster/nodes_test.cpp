// How nodes come and go.

#include <future>

#include "common/control/ids.hpp"
#include "common/settings/executors_database.hpp"
#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using Nodes = Cluster;

TEST_F(Nodes, ComeFromAFileOverHttpOrByThemselvesAndAreWrittenOut) {
  const std::string input = database_of(home, {&start_node("a")});
  start_manager({"-i", input, "-o", home / "out.json", "--rdma-threads", "1"});
  EXPECT_EQ(add("b", start_node("known-by-another-name"), 1), 200);
  EXPECT_EQ(settings::load_executors_database(home / "out.json").size(), 2U);
  join_node("c");
  ASSERT_TRUE(status_becomes("a up 2/2, b up 1/1, c up 2/2"));
  EXPECT_TRUE(works(client().lease(cores(5))));

  ASSERT_TRUE(
      eventually([&] { return settings::load_executors_database(home / "out.json").size() == 3; }));
  EXPECT_TRUE(works(Client::from_database(home / "out.json", {.key_file = home / "key"})
                        .lease(cores(5, hang_timeout))));
}

TEST_F(Nodes, MayStartBeforeOrAfterTheResourceManager) {
  const std::string input = database_of(home, {&start_node("listed")});
  const std::string port = std::to_string(nodes.at("listed").port());
  start_manager();
  kill_manager();
  start_node("early", {"--resource-manager", to_string(address)});
  nodes.erase("listed");

  start_manager({"-i", input});
  ASSERT_TRUE(status_becomes("early up 2/2, listed down 0/4"));
  start_node("listed", {"--listen", "127.0.0.1:" + port});
  EXPECT_TRUE(status_becomes("early up 2/2, listed up 2/2"));
}

TEST_F(Nodes, OneThatIsKnownInTwoWaysCountsOnce) {
  start_manager();
  const Manager& node = join_node("own-name");
  const Lease lease = client().lease(cores(1));
  EXPECT_EQ(add("given-name", node), 200);
  ASSERT_TRUE(status_becomes("given-name up 1/2"));
  EXPECT_EQ(add("again", node), 409);

  const std::string alias = R"({"ip_address": "localhost", "cores": 2, "memory": 1, "port": )";
  EXPECT_EQ(http("/add?node=alias", alias + std::to_string(node.port()) + "}").status, 200);
  EXPECT_TRUE(
      eventually([&] { return http("/nodes").body.find("already serves") != std::string::npos; }));
  EXPECT_EQ(status(), "alias down 0/2, given-name up 1/2");
  EXPECT_TRUE(works(lease));
  EXPECT_TRUE(recorded(0).empty());
}

TEST_F(Nodes, OneThatWasDownUnderItsOwnNameLeavesNoTraceWhenItIsAdded) {
  start_manager({"--node-timeout", std::to_string(hang_timeout / std::chrono::seconds(1))});
  const Manager& node = start_node("own-name");
  // The test passes the node's Join on, over a connection that closes at once.
  connection().ask(
      Connection({node.host(), node.port()}, home / "key").ask(wire::Invite{"own-name"}));
  ASSERT_TRUE(status_becomes("own-name down 0/2"));
  EXPECT_EQ(add("given-name", node), 200);
  EXPECT_TRUE(status_becomes("given-name up 2/2"));
}

TEST_F(Nodes, ASecondWithTheSameNameWaitsUntilTheFirstHasGone) {
  start_manager();
  join_node("twin");
  Manager second(home, "twin", {"--resource-manager", to_string(address), "--cores", "3"});
  ASSERT_TRUE(eventually(
      [&] { return second.process().errors().find("its own name") != std::string::npos; }));
  EXPECT_EQ(status(), "twin up 2/2");
  nodes.erase("twin");
  EXPECT_TRUE(status_becomes("twin up 3/3"));
}

TEST_F(Nodes, ASilentOneIsPassedOverAndComesBack) {
  start_manager({"--node-timeout", "1", "--grant-timeout", "3"});
  Process& silent = join_node("a", {"--cores", "1"}).process();
  join_node("b");
  silent.signal(SIGSTOP);
  const Lease lease = client().lease(cores(1, hang_timeout));
  EXPECT_EQ(lease.node(), "b");
  EXPECT_TRUE(status_becomes("a down 0/1, b up 1/2"));
  silent.signal(SIGCONT);
  EXPECT_TRUE(status_becomes("a up 1/1, b up 1/2"));
}

TEST_F(Nodes, OneRemovedWhileItWasSilentStaysRemoved) {
  start_manager({"--node-timeout", "1"});
  Process& node = join_node("a").process();
  node.signal(SIGSTOP);
  ASSERT_TRUE(status_becomes("a down 0/2"));
  EXPECT_EQ(http("/remove?node=a", "").status, 200);
  node.signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return node.errors().find("drained") != std::string::npos; }));
  EXPECT_TRUE(status_becomes(""));
}

TEST_F(Nodes, ATenantCannotPoseAsANodeOrAsTheResourceManager) {
  keys.issue("ada", 0, home / "ada");
  start_manager();
  const wire::Join join{.name = "fake", .port = 1, .cores = 64, .memory_mib = 64};
  EXPECT_TRUE(is_error(connection("ada").attempt(join), ErrorCode::AccessDenied, "owner's key"));
  EXPECT_TRUE(std::holds_alternative<Error>(connection("ada").attempt(wire::Report{})));
  EXPECT_EQ(status(), "");

  const Manager& node = start_node("a", {"--sandbox", "bubblewrap"});
  Connection tenant({node.host(), node.port()}, home / "ada");
  EXPECT_TRUE(std::holds_alternative<Error>(tenant.attempt(wire::Invite{"mine"})));
  EXPECT_TRUE(
      std::holds_alternative<Error>(tenant.attempt(wire::Reserve{.tenant = "ada", .cores = 1})));
  EXPECT_EQ(tenant.ask(wire::DescribeNode{}).free_cores, 2U);
}

TEST_F(Nodes, HostNamesAndIpv6WorkWhereverAnAddressDoes) {
  address.host = http_address.host = "::1";
  start_manager();
  join_node("anywhere", {"--listen", "[::]:0"});
  EXPECT_EQ(add("six", start_node("six", {"--listen", "[::1]:0"})), 200);
  const auto port = std::to_string(start_node("named", {"--listen", "localhost:0"}).port());
  http("/add?node=named",
       R"({"ip_address": "localhost", "cores": 2, "memory": 999, "port": )" + port + "}");
  ASSERT_TRUE(status_becomes("anywhere up 2/2, named up 2/2, six up 2/2"));
  LeaseOptions options = cores(6);
  options.transport = Transport::Tcp;
  EXPECT_TRUE(works(client().lease(options)));
}

class Draining : public Cluster {
 protected:
  /// Takes the node back while calls wait at a gate on it, and many more wait their turn.
  void map_survives(const std::function<void()>& take_back) {
    start_manager();
    join_node("old");
    const Lease lease = client().lease(cores(2));
    join_node("new");

    const std::string gate = home / "gate";
    std::vector<std::string> inputs(200);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = gate + '\0' + std::to_string(1000 + i);
    std::vector outputs(inputs.size(), std::string(inputs[0].size(), ' '));
    auto mapped =
        std::async(std::launch::async, [&] { lease.function("gated").map(inputs, outputs); });
    EXPECT_TRUE(eventually([&] { return read_file(gate + ".started").size() == 2; }));
    take_back();
    EXPECT_TRUE(eventually([&] { return status().find("old draining") != std::string::npos; }));
    EXPECT_TRUE(status_becomes("new up 0/2, old draining 0/2")) << "it waits to ask for new cores";
    home.write("gate", "");

    mapped.get();
    EXPECT_EQ(outputs, inputs);
    EXPECT_EQ(read_file(gate + ".started").size(), inputs.size()) << "a call ran twice";
    EXPECT_TRUE(status_becomes("new up 0/2"));
    EXPECT_TRUE(eventually([&] { return lease.node(0) == "new" && lease.node(1) == "new"; }));
    EXPECT_TRUE(works(lease));
  }
};

TEST_F(Draining, AMapFinishesWhenItsNodeIsRemovedAndTheNodeCanBeAddedAgain) {
  map_survives([&] { EXPECT_EQ(http("/remove?node=old", "").status, 200); });
  EXPECT_THAT(recorded(1), ElementsAre(Field(&wire::UsageRow::calls, 202U)));
  EXPECT_EQ(add("old", nodes.at("old")), 200);
  ASSERT_TRUE(status_becomes("new up 2/2, old up 2/2"));
  EXPECT_TRUE(works(client().lease(cores(4))));
}

TEST_F(Draining, AMapFinishesWhenItsNodeGetsSigterm) {
  map_survives([&] { nodes.at("old").process().signal(SIGTERM); });
  EXPECT_EQ(nodes.at("old").process().wait(), 0);
  EXPECT_THAT(recorded(1), ElementsAre(Field(&wire::UsageRow::calls, 202U)));
}

TEST_F(Draining, ACallThatOutlastsTheGraceIsEndedAndItsShareRecorded) {
  start_manager();
  join_node("a");
  const Lease lease = client().lease(cores(1));
  const std::string gate = home / "never";
  std::string out = gate;
  Future call = lease.function("gated").async(gate, out);
  ASSERT_TRUE(eventually([&] { return !read_file(gate + ".started").empty(); }));
  EXPECT_EQ(http("/remove?node=a&grace=0", "").status, 200);
  EXPECT_TRUE(throws([&] { call.get(); }, ErrorCode::ExecutorLost, ""));
  EXPECT_TRUE(status_becomes(""));
  EXPECT_EQ(recorded(1).size(), 1U);
}

TEST_F(Draining, CoresThatWereAskedForAheadGoBackWhenTheLeaseShrinksOrEnds) {
  start_manager();
  join_node("old");
  Lease lease = client().lease(cores(2));
  const std::string gate = home / "gate";
  std::string out = gate;
  Future call = lease.function("gated").async(gate, out, {.worker = 0});
  ASSERT_TRUE(eventually([&] { return !read_file(gate + ".started").empty(); }));
  EXPECT_EQ(http("/remove?node=old&grace=600", "").status, 200);
  join_node("new");
  EXPECT_TRUE(status_becomes("new up 0/2, old draining 0/2"));
  lease.resize(1);
  EXPECT_TRUE(status_becomes("new up 1/2, old draining 0/2"));
  lease.release();
  EXPECT_TRUE(status_becomes("new up 2/2"));
}

TEST_F(Draining, AnIdleWorkerMovesWithoutWaitingForAnothersCallThoughCoresAreScarce) {
  start_manager();
  for (const std::string room : {"1", "2"}) {
    join_node("old" + room);
    LeaseOptions options = cores(2);
    options.process_per_worker = true;
    const Lease lease = client().lease(options);
    const std::string gate = home / ("gate" + room);
    std::string out = gate;
    Future call = lease.function("gated").async(gate, out, {.worker = 0});
    ASSERT_TRUE(eventually([&] { return !read_file(gate + ".started").empty(); }));
    join_node("new" + room, {"--cores", room});
    EXPECT_EQ(http("/remove?node=old" + room + "&grace=600", "").status, 200);
    EXPECT_TRUE(eventually([&] { return lease.node(1) == "new" + room; }));
    EXPECT_EQ(lease.node(0), "old" + room);
    http("/remove?node=new" + room + "&grace=0", "");
  }
}

TEST_F(Draining, AddingANodeAgainCallsItsDrainOff) {
  start_manager();
  const Manager& node = join_node("a");
  Connection holder({node.host(), node.port()}, home / "key");
  holder.ask(wire::Acquire{.share = control::random_id(), .cores = 1});
  http("/remove?node=a&grace=600", "");
  EXPECT_EQ(status(), "a draining 0/2");
  EXPECT_EQ(add("a", node), 200);
  ASSERT_TRUE(status_becomes("a up 1/2"));
  EXPECT_TRUE(works(client().lease(cores(1))));
}

}  // namespace
}  // namespace rfaas::test
