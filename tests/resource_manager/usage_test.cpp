#include <gmock/gmock.h>

#include <algorithm>

#include "server/executor_manager/cluster/usage_outbox.hpp"
#include "server/resource_manager/usage_recorder.hpp"
#include "tests/resource_manager/ids.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::cluster {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::id;
using testing::HasSubstr;
using testing::ThrowsMessage;
using wire::ShareState;

/// A share that is its lease's only one, and has made a call in each second.
wire::ShareRecord share(std::uint64_t number, ShareState state, int seconds,
                        std::string tenant = "owner") {
  return {.share = id(number),
          .lease = id(number),
          .tenant = std::move(tenant),
          .node = "n",
          .state = state,
          .updated = seconds * 1s,
          .usage = {.core_time = seconds * 1s,
                    .peak_memory_bytes = 100,
                    .calls = static_cast<std::uint64_t>(seconds)}};
}

class Usage : public testing::Test {
 protected:
  void record(const std::vector<wire::ShareRecord>& shares) {
    ShareRecords batch;
    for (const auto& one : shares) merge(batch, one);
    database->record(batch);
  }
  std::vector<wire::UsageRow> rows(const wire::ListUsage& query = {}) {
    return database->list(query).rows;
  }

  test::TemporaryFolder scratch;
  fs::path file = scratch.path() / "usage.db";
  std::optional<UsageDatabase> database{file};
};

TEST_F(Usage, AShareCountsOnceWithItsFinalFiguresWhateverTheOrderOfItsReports) {
  std::array order{0U, 1U, 2U, 3U};
  std::uint64_t number = 0;
  do {
    for (const bool together : {false, true}) {
      ++number;
      const std::array reports{
          share(number, ShareState::Running, 1), share(number, ShareState::Lost, 2),
          share(number, ShareState::Ended, 3), share(number, ShareState::Ended, 3)};
      std::vector<wire::ShareRecord> batch;
      for (const unsigned report : order) batch.push_back(reports.at(report));
      if (together) record(batch);
      for (const auto& report : together ? decltype(batch){} : batch) record({report});
    }
  } while (std::ranges::next_permutation(order).found);
  const wire::UsageRow total = rows({.by_tenant = true}).at(0);
  EXPECT_EQ(total.leases, number);
  EXPECT_EQ(total.calls, 3 * number);
  EXPECT_EQ(total.incomplete, 0U);
}

TEST_F(Usage, ALeaseIsTheSumOfItsSharesAndAppearsWhenTheLastHasEnded) {
  auto second = share(2, ShareState::Running, 5);
  second.lease = id(1);
  second.node = "m";
  record({share(1, ShareState::Ended, 2), second});
  EXPECT_TRUE(rows().empty());
  second.state = ShareState::Lost;
  record({second});
  ASSERT_EQ(rows().size(), 1U);
  const wire::UsageRow lease = rows()[0];
  EXPECT_EQ(lease.core_time, 7s);
  EXPECT_EQ(lease.peak_memory_bytes, 200U);
  EXPECT_EQ(lease.ended, 5s);
  EXPECT_EQ(lease.incomplete, 1U);
  EXPECT_THAT(lease.nodes, testing::AnyOf("n,m", "m,n"));
}

TEST_F(Usage, AfterARestartOnlySharesThatNoNodeTellsOfAreGivenUp) {
  record({share(1, ShareState::Running, 1), share(2, ShareState::Running, 2)});
  database.emplace(file);
  record({share(2, ShareState::Running, 3), share(3, ShareState::Running, 4)});
  database->give_up_on_silent_shares();
  ASSERT_EQ(rows().size(), 1U);
  EXPECT_EQ(rows()[0].calls, 1U);
}

TEST_F(Usage, QueriesFilterByTenantAndEndAndKeepTenantsWithOneLeaseIdApart) {
  const std::string odd = "x'; DROP TABLE shares; --";
  auto borrowed = share(3, ShareState::Ended, 30, odd);
  borrowed.lease = id(1);
  record({share(1, ShareState::Ended, 10), share(2, ShareState::Ended, 20), borrowed});
  EXPECT_EQ(rows().size(), 3U);
  EXPECT_EQ(rows({.tenant = odd}).at(0).calls, 30U);
  ASSERT_EQ(rows({.since = 20s, .until = 30s}).size(), 1U);
  EXPECT_EQ(rows({.by_tenant = true, .since = 20s}).at(0).calls, 20U);
}

TEST_F(Usage, PagesCoverEveryLeaseOnceAndHugeFiguresDoNotOverflow) {
  std::vector<wire::ShareRecord> shares;
  for (std::uint64_t i = 0; i < 2 * wire::rows_per_page + 1; ++i) {
    wire::ShareRecord& huge = shares.emplace_back(share(i, ShareState::Ended, 1));
    huge.usage.core_time = 24h * 365 * 100;
    huge.usage.calls = UINT64_MAX;
  }
  record(shares);
  std::multiset<std::string> seen;
  wire::ListUsage query;
  do {
    const auto page = database->list(query);
    for (const auto& row : page.rows) seen.insert(row.lease);
    query.after = page.next;
  } while (!query.after.empty());
  EXPECT_EQ(seen.size(), shares.size());
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), shares.size());
  EXPECT_GT(rows({.by_tenant = true}).at(0).core_time, 24h * 365 * 200'000);
}

TEST_F(Usage, AFileOfALaterReleaseOrOfAnotherProgramIsRefusedAndLeftAlone) {
  sqlite::Connection(file).execute("PRAGMA user_version = 3");
  EXPECT_THAT([&] { UsageDatabase{file}; }, ThrowsMessage<Error>(HasSubstr("version 3")));
  sqlite::Connection(scratch.path() / "other").execute("CREATE TABLE t (x)");
  EXPECT_THAT([&] { UsageDatabase{scratch.path() / "other"}; },
              ThrowsMessage<Error>(HasSubstr("another program")));
  EXPECT_THROW(UsageDatabase{scratch.write("notes", "not a database")}, Error);
  EXPECT_EQ(test::read_file(scratch / "notes"), "not a database");
}

TEST_F(Usage, NothingIsAcknowledgedUntilItIsWritten) {
  control::EventLoop loop;
  UsageRecorder recorder(loop, file);
  sqlite::Connection other(file);
  other.execute(
      "CREATE TRIGGER full BEFORE INSERT ON shares BEGIN SELECT RAISE(FAIL, 'disk full'); END");
  bool stored = false;
  recorder.record(std::array{share(1, ShareState::Ended, 1), share(2, ShareState::Expired, 1)},
                  [&] {
                    stored = true;
                    loop.stop();
                  });
  recorder.list({}, [&loop](const auto& /*page*/) { loop.stop(); });
  loop.run();
  EXPECT_TRUE(recorder.failing());
  ASSERT_FALSE(stored);

  other.execute("DROP TRIGGER full");
  while (!stored) loop.run();
  EXPECT_EQ(rows().size(), 1U);
}

std::vector<fs::path> files_in(const test::TemporaryFolder& folder) {
  return {fs::directory_iterator(folder.path()), {}};
}

TEST(UsageOutbox, TheNextManagerTakesOverWhatWasNotAcknowledgedButNotFromALiveOne) {
  const test::TemporaryFolder folder;
  {
    UsageOutbox first(folder.path());
    for (const std::uint64_t number : {1U, 2U, 3U})
      first.note(share(number, ShareState::Running, 1));
    first.note(share(1, ShareState::Ended, 2));
    first.note(share(2, ShareState::Ended, 2));
    first.acknowledge(id(1));
    first.acknowledge(id(3));
    EXPECT_EQ(UsageOutbox(folder.path()).unacknowledged(), 0U);
  }
  {
    UsageOutbox next(folder.path());
    const auto left = next.batch(std::nullopt, 10);
    ASSERT_EQ(left.size(), 2U);
    EXPECT_EQ(left[0].state, ShareState::Ended);
    EXPECT_EQ(left[1].state, ShareState::Lost);
    EXPECT_EQ(next.batch(id(2), 10).at(0).share, id(3));
    for (const auto& one : left) next.acknowledge(one.share);
  }
  EXPECT_TRUE(files_in(folder).empty());
}

TEST(UsageOutbox, ADamagedEndCostsOnlyItsOwnEntryAndAnotherFormatIsLeftAlone) {
  for (const bool torn : {true, false}) {
    const test::TemporaryFolder folder;
    {
      UsageOutbox first(folder.path());
      first.note(share(1, ShareState::Ended, 1));
      first.note(share(2, ShareState::Ended, 1));
    }
    const std::string name = files_in(folder).at(0).filename();
    const std::string bytes = test::read_file(folder / name);
    folder.write(name, bytes.substr(0, bytes.size() - 1) + (torn ? "" : "x"));
    folder.write("later.journal", "rfaas outbox 2\n");
    EXPECT_EQ(UsageOutbox(folder.path()).unacknowledged(), 1U);
    EXPECT_EQ(test::read_file(folder / "later.journal"), "rfaas outbox 2\n");
  }
}

TEST(UsageOutbox, TheJournalStaysSmallOverManyLeases) {
  const test::TemporaryFolder folder;
  UsageOutbox outbox(folder.path());
  for (std::uint64_t number = 0; number < 5000; ++number) {
    outbox.note(share(number, ShareState::Ended, 1));
    if (number > 0) outbox.acknowledge(id(number));
  }
  outbox.maintain();
  ASSERT_EQ(files_in(folder).size(), 1U);
  EXPECT_LT(fs::file_size(files_in(folder)[0]), 1000U);
}

TEST(UsageOutbox, WithoutAUsableFolderItKeepsRecordsInMemoryUntilThereIsOne) {
  const test::TemporaryFolder scratch;
  const fs::path folder = scratch.write("in-the-way", "");
  {
    UsageOutbox outbox(folder);
    outbox.note(share(1, ShareState::Ended, 1));
    fs::remove(folder);
    outbox.maintain();
  }
  EXPECT_EQ(UsageOutbox(folder).unacknowledged(), 1U);
}

}  // namespace
}  // namespace rfaas::cluster
