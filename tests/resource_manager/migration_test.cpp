// What the first release stored opens whole, also if its migration is killed at any point.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/control/digest.hpp"
#include "server/executor_manager/cluster/usage_outbox.hpp"
#include "server/resource_manager/usage_database.hpp"
#include "tests/resource_manager/ids.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;

constexpr const char* first_database = R"(
CREATE TABLE shares (
  number INTEGER PRIMARY KEY, share TEXT NOT NULL UNIQUE, lease TEXT NOT NULL, tenant TEXT NOT NULL,
  node TEXT NOT NULL, state TEXT NOT NULL CHECK (state IN ('running', 'ended', 'lost')),
  started_ms INTEGER NOT NULL, updated_ms INTEGER NOT NULL, core_ns INTEGER NOT NULL,
  cpu_ns INTEGER NOT NULL, peak_memory_bytes INTEGER NOT NULL, calls INTEGER NOT NULL,
  function_ns INTEGER NOT NULL, hot_polling_ns INTEGER NOT NULL);
CREATE INDEX shares_by_lease ON shares (lease, tenant);
CREATE INDEX running_shares ON shares (number) WHERE state = 'running';
PRAGMA application_id = 1917215059; PRAGMA user_version = 1;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
INSERT INTO shares SELECT i, 's' || i, 'l' || i, 'alice', 'n1', 'ended', 10, 20, 3000, 4000, 5, i, 6000, 7000 FROM n;
)";

/// Runs `work` in a child, and says whether that was killed.
bool is_killed(const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    work();
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFSIGNALED(status);
}

void die_at_write(int number) {
  static int left = 0;
  left = number;
  ssize_t (*const write_or_die)(int, const void*, size_t, off_t) = [](int file, const void* bytes,
                                                                      size_t size, off_t offset) {
    if (left-- == 0) static_cast<void>(::raise(SIGKILL));
    return ::pwrite(file, bytes, size, offset);
  };
  sqlite3_vfs* files = sqlite3_vfs_find(nullptr);
  for (const char* name : {"pwrite", "pwrite64"}) {
    files->xSetSystemCall(files, name, reinterpret_cast<sqlite3_syscall_ptr>(write_or_die));
  }
}

TEST(Migration, AUsageDatabaseOfVersion1OpensWholeAfterAKillAtAnyWrite) {
  int kills = 0;
  for (bool killed = true; killed; kills += killed ? 1 : 0) {
    const test::TemporaryFolder folder;
    const std::string file = folder / "usage.db";
    sqlite::Connection(file).execute(fmt::format("PRAGMA synchronous = OFF; {}", first_database));
    killed = is_killed([&] {
      die_at_write(kills);
      const UsageDatabase migrated(file);
    });

    UsageDatabase database(file);
    database.record(
        {{test::id(1), {.tenant = "bob", .state = wire::ShareState::Ended, .label = {"new"}}}});
    const std::vector<wire::UsageRow> rows = database.list({}).rows;
    ASSERT_EQ(rows.size(), 301) << kills;
    const wire::UsageRow& old = rows[299];
    EXPECT_EQ(std::tuple(old.lease, old.tenant, old.nodes, old.started, old.ended, old.core_time,
                         old.cpu_time, old.peak_memory_bytes, old.calls, old.function_time,
                         old.hot_polling_time, old.label.name),
              std::tuple("l300", "alice", "n1", 10ms, 20ms, 3us, 4us, 5, 300, 6us, 7us, ""));
    EXPECT_EQ(rows.back().label.name, "new");
  }
  EXPECT_GT(kills, 4);
}

/// A journal of the first release, whose records ended with their usage.
std::string first_journal(std::uint64_t shares) {
  wire::Blob all;
  for (std::uint64_t number = 1; number <= shares; ++number) {
    wire::Blob record;
    wire::Writer{record}(test::id(number), test::id(number), std::string("alice"),
                         std::string("n1"), std::uint8_t{4}, true, std::uint32_t{2},
                         std::uint64_t{512}, 10ms, 20ms, std::uint32_t{48}, 3ns, 4ns,
                         std::uint64_t{5}, number, 6ns, 7ns);
    wire::Writer{all}(static_cast<std::uint32_t>(record.size()),
                      base::load<std::uint32_t>(control::sha256(record).data()));
    all.insert(all.end(), record.begin(), record.end());
  }
  return "rfaas outbox 1\n" + std::string(reinterpret_cast<const char*>(all.data()), all.size());
}

TEST(Migration, AJournalOfTheFirstReleaseIsTakenOverWholeAfterAKillAtAnyLength) {
  rlim_t length = 0;
  for (bool killed = true; killed; length += 97) {
    const test::TemporaryFolder folder;
    folder.write("old.journal", first_journal(5));
    killed = is_killed([&] {
      const rlimit limit{length, length};
      const rlimit none{};
      ::setrlimit(RLIMIT_CORE, &none);
      ::setrlimit(RLIMIT_FSIZE, &limit);
      const UsageOutbox adopting(folder.path());
    });
    const auto shares = UsageOutbox(folder.path()).batch(std::nullopt, 10);
    ASSERT_EQ(shares.size(), 5) << length;
    EXPECT_EQ(std::tuple(shares[4].tenant, shares[4].state, shares[4].usage.calls,
                         shares[4].usage.hot_polling_time),
              std::tuple("alice", wire::ShareState::Ended, 5, 7ns));
  }
  EXPECT_GT(length, 500);
}

}  // namespace
}  // namespace rfaas::cluster
