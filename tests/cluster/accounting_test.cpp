// Usage is recorded exactly once, whoever dies when, and the commands show it.

#include <atomic>
#include <future>

#include "server/resource_manager/sqlite.hpp"
#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

using testing::AllOf;
using testing::StartsWith;

class Accounting : public Cluster {
 protected:
  /// Waits until a periodic report has told the resource manager of the lease's first call.
  bool call_is_reported() const {
    return eventually([&] {
      const auto rows = connection().ask(wire::ListLeases{}).rows;
      return !rows.empty() && rows[0].calls == 1;
    });
  }
  wire::UsageRow lost_lease() const {
    EXPECT_TRUE(eventually([&] { return !recorded(0).empty(); }));
    EXPECT_EQ(recorded(0).size(), 1U);
    EXPECT_EQ(recorded(0).at(0).incomplete, 1U);
    return recorded(0).at(0);
  }
};

TEST_F(Accounting, TheRecordOfALeaseAcrossNodesIsWhatItsClientWasTold) {
  start_manager();
  join_node("a");
  join_node("b");
  Lease lease = client().lease(cores(3));
  EXPECT_TRUE(works(lease));
  const Usage told = lease.release();
  const wire::UsageRow row = recorded(1).at(0);
  const auto gap = [](auto left, auto right) { return std::chrono::abs(left - right); };
  EXPECT_EQ(row.calls, 3U);
  EXPECT_EQ(row.peak_memory_bytes, told.peak_memory_bytes);
  EXPECT_LE(gap(row.core_time, told.core_time), 1us);
  EXPECT_LE(gap(row.cpu_time, told.cpu_time), 1us);
  EXPECT_LE(gap(row.function_time, told.function_time), 1us);
  EXPECT_GT(row.cpu_time, 0us);
}

TEST_F(Accounting, ALeaseThatEndsWhileTheResourceManagerIsDownIsRecordedEvenIfItsNodeRestarts) {
  start_manager();
  join_node("a");
  Lease lease = client().lease(cores(2));
  kill_manager();
  EXPECT_TRUE(works(lease));
  lease.release();
  nodes.erase("a");

  start_manager();
  join_node("a");
  const auto rows = recorded(1);
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].calls, 2U);
}

TEST_F(Accounting, AKillBetweenAReportAndItsCommitLosesNothing) {
  start_manager();
  join_node("a");
  Lease lease = client().lease(cores(1));
  EXPECT_TRUE(works(lease));
  {
    // A reader lets the resource manager start its transaction, but not finish it.
    cluster::sqlite::Connection reader(home / "usage.db");
    reader.execute("BEGIN; SELECT count(*) FROM shares");
    lease.release();
    ASSERT_TRUE(eventually([&] { return !read_file(home / "usage.db-journal").empty(); }));
    kill_manager();
  }
  start_manager();
  const auto rows = recorded(1);
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].calls, 1U);
}

TEST_F(Accounting, EveryLeaseCountsOnceThoughTheResourceManagerIsKilledAgainAndAgain) {
  start_manager();
  const Client direct = join_node("a").client();
  std::atomic<bool> enough = false;
  std::atomic<std::size_t> ended = 0;
  auto churn = std::async(std::launch::async, [&] {
    for (; !enough && ended < 900; ++ended)
      EXPECT_TRUE(works(direct.lease(cores(1, hang_timeout))));
  });
  for (std::size_t kill = 0; kill < 8; ++kill) {
    EXPECT_TRUE(eventually([&] { return status().starts_with("a up"); }));
    const std::size_t until = std::min<std::size_t>(900, ended + 5 * kill);
    EXPECT_TRUE(eventually([&] { return ended >= until; }));
    kill_manager();
    start_manager();
  }
  enough = true;
  churn.get();
  const auto rows = recorded(ended);
  EXPECT_EQ(rows.size(), ended);
  EXPECT_THAT(rows, testing::Each(testing::Field(&wire::UsageRow::calls, 1U)));
}

TEST_F(Accounting, AShareThatDiesWithItsNodeIsRecordedFromItsLastReport) {
  start_manager({"--node-timeout", "1"});
  join_node("a");
  const Lease lease = client().lease(cores(1, hang_timeout));
  EXPECT_TRUE(works(lease));
  ASSERT_TRUE(call_is_reported());
  nodes.erase("a");
  const wire::UsageRow row = lost_lease();
  EXPECT_EQ(row.calls, 1U);
  EXPECT_GT(row.core_time, 0us);
}

TEST_F(Accounting, AShareIsRecordedEvenIfItsNodeAndTheResourceManagerDieTogether) {
  start_manager({"--node-timeout", "1"});
  join_node("a");
  const Lease lease = client().lease(cores(1, hang_timeout));
  EXPECT_TRUE(works(lease));
  ASSERT_TRUE(call_is_reported());
  EXPECT_TRUE(recorded(0).empty());
  kill_manager();
  nodes.erase("a");
  start_manager({"--node-timeout", "0.1"});
  EXPECT_EQ(lost_lease().calls, 1U);
}

TEST_F(Accounting, ANodeThatWasOnlyThoughtDeadCorrectsTheRecord) {
  start_manager({"--node-timeout", "1"});
  Process& node = join_node("a").process();
  Lease lease = client().lease(cores(1, hang_timeout));
  node.signal(SIGSTOP);
  lost_lease();
  node.signal(SIGCONT);
  EXPECT_TRUE(works(lease));
  lease.release();
  const auto rows = recorded(1);
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].calls, 1U);
}

TEST_F(Accounting, StatusAndUsagePrintTablesJsonAndCsvLikeTheHttpViews) {
  start_manager();
  EXPECT_THAT(command({"status"}).output, HasSubstr("No nodes."));
  EXPECT_EQ(command({"usage"}).output, "No lease has ended.\n");
  join_node("=a,1");
  Lease lease = client().lease(cores(1));
  EXPECT_TRUE(works(lease));

  EXPECT_THAT(command({"status"}).output,
              AllOf(StartsWith("Nodes up: 1 of 1. Cores free: 1 of 2.\n"), HasSubstr("FREE CORES"),
                    HasSubstr("TENANT")));
  const std::string json = command({"status", "--json"}).output;
  EXPECT_EQ(rows_in(json, "nodes").at(0).at("node"), "=a,1");
  EXPECT_EQ(rows_in(json, "nodes"), rows_in(http("/nodes").body, "nodes"));
  EXPECT_EQ(rows_in(json, "leases").at(0).at("lease"),
            rows_in(http("/leases").body, "leases").at(0).at("lease"));
  EXPECT_THAT(command({"status", "--csv"}).output,
              AllOf(StartsWith("node,address,"), HasSubstr("\n\"'=a,1\",")));
  EXPECT_THAT(command({"status", "--csv", "--only", "leases"}).output, StartsWith("lease,tenant,"));

  lease.release();
  recorded(1);
  const Rows leases = rows_in(command({"usage", "--json"}).output, "leases");
  EXPECT_EQ(leases.at(0).at("calls"), "1");
  EXPECT_EQ(leases, rows_in(http("/usage?since=2020-01-01").body, "leases"));
  EXPECT_EQ(rows_in(http("/usage?by=tenant").body, "tenants").at(0).at("leases"), "1");
  EXPECT_THAT(command({"usage", "--by", "tenant", "--csv"}).output, HasSubstr("\nowner,1,0,"));
  EXPECT_THAT(command({"usage"}).output, HasSubstr("CORE TIME"));
  EXPECT_EQ(command({"usage", "--until", "2020-01-01"}).output, "No lease has ended.\n");
  EXPECT_EQ(command({"usage", "--since", "yesterday"}).status, 2);
  EXPECT_EQ(command({"status", "--json", "--csv"}).status, 2);

  kill_manager();
  const Finished down = command({"status"});
  EXPECT_EQ(down.status, 1);
  EXPECT_THAT(down.errors, HasSubstr(to_string(address)));
}

}  // namespace
}  // namespace rfaas::test
