// An operator sees whose lease is whose and what it is doing, and can end it.

#include <fmt/core.h>

#include <future>

#include "base/os/process.hpp"
#include "tests/cluster/cluster.hpp"
#include "tests/support/expectations.hpp"

namespace rfaas::test {
namespace {

class Operating : public Cluster {
 protected:
  Lease named(const std::string& name, unsigned count, const std::string& key = "key") {
    LeaseOptions options = cores(count);
    options.name = name;
    return Client::connect(to_string(address), {.key_file = home / key, .log = log.sink()})
        .lease(options);
  }

  Rows leases(std::size_t running) const {
    Rows rows;
    EXPECT_TRUE(eventually([&] {
      rows = rows_in(command({"status", "--json"}).output, "leases");
      return rows.size() == running &&
             std::ranges::all_of(rows, [](auto& row) { return row.at("state") == "running"; });
    }));
    return rows;
  }

  LogBook log;
};

TEST_F(Operating, StatusAndUsageShowALeasesNameUserHostAndLibraryAsText) {
  start_manager();
  join_node("a");
  const std::string name = "=sum, \"1\" \033[31m'); DROP TABLE shares; --";
  Lease lease = named(name, 1);
  const auto expect_label = [&](const auto& row) {
    EXPECT_EQ(row.at("name"), name);
    EXPECT_EQ(row.at("user"), base::user_name());
    EXPECT_EQ(row.at("host"), base::host_name());
    EXPECT_EQ(row.at("library"), library("helpful"));
  };
  expect_label(leases(1).at(0));
  EXPECT_THAT(command({"status"}).output, HasSubstr("\\x1b[31m"));
  lease.release();
  recorded(1);
  expect_label(rows_in(command({"usage", "--json"}).output, "leases").at(0));
  EXPECT_THAT(command({"usage", "--csv"}).output, HasSubstr(",\"'=sum, \"\"1\"\""));
  const Lease unnamed = named("", 1);
  EXPECT_EQ(leases(1).at(0).at("name"), "cluster_test");
}

TEST_F(Operating, TopAndTheMetricsShowBusyCoresCallsRestartsAndFailures) {
  start_manager();
  join_node("a");
  LeaseOptions options = cores(2);
  options.library = library("probing");
  Lease lease = client().lease(options);
  EXPECT_TRUE(fails_with(lease.function("crash").async({}, {}), ErrorCode::FunctionCrashed));
  {
    Future busy = lease.function("hang").async({}, {}, {.worker = 0});
    std::jthread caller([&](const std::stop_token& stop) {
      std::string output(100, ' ');
      while (!stop.stop_requested()) {
        lease.function("process_id").execute({}, output, {.worker = 1});
        std::this_thread::sleep_for(1ms);
      }
    });
    std::string json;
    EXPECT_TRUE(eventually([&] {
      json = command({"top", "--json"}).output;
      return std::stod(rows_in(json, "leases").at(0).at("busy_cores")) >= 1 &&
             rows_in(json, "leases").at(0).at("calls_per_second") != "0";
    }));
    for (const char* list : {"nodes", "leases"}) {
      const auto row = rows_in(json, list).at(0);
      EXPECT_EQ(row.at("held_cores"), "2");
      EXPECT_GT(std::stoull(row.at("memory_bytes")), 1U << 20);
      EXPECT_EQ(row.at("restarts"), "1");
      EXPECT_THAT(row.at("last_error"), HasSubstr("SIGSEGV"));
    }
    const std::string top = fmt::format("{} top --count 1 --resource-manager {} --key-file {}",
                                        program("rfaas"), to_string(address), home / "key");
    EXPECT_THAT(run({"script", "-qec", top, "/dev/null"}).output,
                testing::ContainsRegex("\033\\[HNODE.*CALLS/S.*cluster_test"));
    caller = {};
    const Usage used = lease.release();
    recorded(1);
    EXPECT_THAT(http("/metrics").body,
                HasSubstr(fmt::format("\nrfaas_calls_total {}\n", used.calls)));
  }
  const std::string metrics = http("/metrics").body;
  EXPECT_THAT(metrics, HasSubstr("rfaas_call_failures_total{code=\"FunctionCrashed\"} 1\n"));
  EXPECT_THAT(metrics, HasSubstr("rfaas_call_failures_total{code=\"Timeout\"} 0\n"));
  EXPECT_THAT(metrics, HasSubstr("\nrfaas_executor_restarts_total 1\n"));
}

TEST_F(Operating, CancellingEndsALeaseOnAllItsNodesAndTellsItsClientWhoDidIt) {
  start_manager();
  join_node("a");
  join_node("b");
  Lease lease = Client::connect(to_string(address), {.key_file = home / "key", .log = log.sink()})
                    .lease({.library = library("probing"), .cores = 3, .name = "stuck"});
  std::vector<Future> calls;
  for (int i = 0; i < 8; ++i) calls.push_back(lease.function("hang").async({}, {}, {.retries = 5}));
  const Finished cancelled = command({"cancel", leases(1).at(0).at("lease").substr(0, 12)});
  EXPECT_THAT(cancelled.output, HasSubstr("stuck of")) << cancelled.errors;

  const std::string by = fmt::format("cancelled by {}@{}, with the key of owner", base::user_name(),
                                     base::host_name());
  calls.push_back(lease.function("hang").async({}, {}));
  for (Future& call : calls) EXPECT_TRUE(fails_with(std::move(call), ErrorCode::LeaseEnded, {by}));
  EXPECT_TRUE(fails_with([&] { lease.resize(4); }, ErrorCode::LeaseEnded, {by}));
  EXPECT_TRUE(log.gets(LogLevel::Warning, by));
  EXPECT_TRUE(status_becomes("a up 2/2, b up 2/2"));
  EXPECT_GT(lease.release().core_time, 0s);
}

TEST_F(Operating, SoDoesCancellingALeaseThatIsStillLoading) {
  start_manager();
  join_node("a");
  auto leasing = std::async(std::launch::async, [&] {
    return Client::connect(to_string(address), {.key_file = home / "key", .log = log.sink()})
        .lease(
            {.library = library("probing"), .name = "slow", .wrapper = {"sh", "-c", "sleep 60"}});
  });
  leases(1);
  EXPECT_EQ(command({"cancel", "slow"}).status, 0);
  EXPECT_TRUE(fails_with([&] { leasing.get(); }, ErrorCode::LeaseEnded, {"cancelled by"}));
}

TEST_F(Operating, ATenantCancelsOnlyItsOwnAndANameMustBeThatOfOneLease) {
  start_manager();
  join_node("a", {"--sandbox", "bubblewrap", "--cores", "3"});
  for (const std::string tenant : {"alice", "bob"}) keys.issue(tenant, 0, home / tenant);
  const Lease hers = named("job", 1, "alice");
  const std::string her_id = leases(1).at(0).at("lease");
  const Lease his = named("job", 1, "bob");
  leases(2);
  const auto refusal = [&](const std::string& word, const std::string& key) {
    const Finished finished = command({"cancel", word}, key);
    EXPECT_EQ(finished.status, 1);
    return finished.errors;
  };
  EXPECT_THAT(refusal(her_id, "bob"), HasSubstr("can cancel only its own"));
  EXPECT_THAT(refusal("job", "key"), HasSubstr("2 leases are called"));
  EXPECT_THAT(refusal("", "key"), HasSubstr("no running lease"));
  EXPECT_EQ(command({"cancel", "job"}, "bob").status, 0);
  EXPECT_TRUE(log.gets(LogLevel::Warning, "with the key of bob"));
  EXPECT_EQ(leases(1).at(0).at("lease"), her_id);
  EXPECT_TRUE(works(hers));
}

TEST_F(Operating, EachNodeGivesWholeWorkers) {
  start_manager();
  join_node("a", {"--cores", "3"});
  join_node("b", {"--cores", "3"});
  LeaseOptions options = cores(6);
  options.cores_per_worker = 2;
  EXPECT_TRUE(fails_with([&] { static_cast<void>(client().lease(options)); }, ErrorCode::NoCapacity,
                         {"in groups of 2"}));
  options.min_cores = 2;
  const Lease lease = client().lease(options);
  EXPECT_EQ(lease.workers(), 2);
  EXPECT_TRUE(status_becomes("a up 1/3, b up 1/3"));
}

}  // namespace
}  // namespace rfaas::test
