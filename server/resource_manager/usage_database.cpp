#include "server/resource_manager/usage_database.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/control/ids.hpp"

namespace rfaas::cluster {
namespace {

using std::chrono::microseconds;
using wire::ShareState;

constexpr std::int64_t application_id = 0x72466153;  // "rFaS"

// Each makes the next version from the one before, and the first from an empty file.
constexpr std::array migrations{R"(
CREATE TABLE shares (
  number            INTEGER PRIMARY KEY,
  share             TEXT NOT NULL UNIQUE,
  lease             TEXT NOT NULL,
  tenant            TEXT NOT NULL,
  node              TEXT NOT NULL,
  state             TEXT NOT NULL CHECK (state IN ('running', 'ended', 'lost')),
  started_ms        INTEGER NOT NULL,
  updated_ms        INTEGER NOT NULL,
  core_ns           INTEGER NOT NULL,
  cpu_ns            INTEGER NOT NULL,
  peak_memory_bytes INTEGER NOT NULL,
  calls             INTEGER NOT NULL,
  function_ns       INTEGER NOT NULL,
  hot_polling_ns    INTEGER NOT NULL
);
CREATE INDEX shares_by_lease ON shares (lease, tenant);
CREATE INDEX running_shares ON shares (number) WHERE state = 'running';
)",
                                R"(
ALTER TABLE shares ADD COLUMN name    TEXT NOT NULL DEFAULT '';
ALTER TABLE shares ADD COLUMN user    TEXT NOT NULL DEFAULT '';
ALTER TABLE shares ADD COLUMN host    TEXT NOT NULL DEFAULT '';
ALTER TABLE shares ADD COLUMN library TEXT NOT NULL DEFAULT '';
)"};
constexpr auto schema_version = static_cast<std::int64_t>(migrations.size());

// Core time tells which of two reports is the later one,
// since it grows whatever is done to the node's clock.
constexpr const char* upsert = R"(
INSERT INTO shares
VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)
ON CONFLICT (share) DO UPDATE
SET node = ?4, state = ?5, updated_ms = ?7, core_ns = ?8, cpu_ns = ?9, peak_memory_bytes = ?10,
    calls = ?11, function_ns = ?12, hot_polling_ns = ?13
WHERE state != 'ended' AND (?5 = 'ended' OR ?8 >= core_ns)
)";

// Each ended lease once, in the order of its first share, so that a page costs the same wherever
// it starts. total() cannot overflow, unlike sum().
constexpr const char* ended_leases = R"(
SELECT first.number AS cursor, first.lease AS lease, first.tenant AS tenant,
       group_concat(DISTINCT part.node) AS nodes, 1,
       max(part.state = 'lost') AS incomplete,
       min(part.started_ms) AS started, max(part.updated_ms) AS ended,
       total(part.core_ns) / 1000 AS core, total(part.cpu_ns) / 1000 AS cpu,
       total(part.peak_memory_bytes) AS memory, total(part.calls) AS calls,
       total(part.function_ns) / 1000 AS function, total(part.hot_polling_ns) / 1000 AS polling,
       first.name, first.user, first.host, first.library
FROM shares AS first CROSS JOIN shares AS part
WHERE first.number > ?1 AND (?2 = '' OR first.tenant = ?2)
  AND first.number = (SELECT min(number) FROM shares
                      WHERE lease = first.lease AND tenant = first.tenant)
  AND part.lease = first.lease AND part.tenant = first.tenant
GROUP BY first.number
HAVING NOT max(part.state = 'running') AND ended >= ?3 AND ended < ?4
)";

constexpr const char* tenant_totals = R"(
SELECT tenant, '', tenant, '', count(*), total(incomplete), min(started), max(ended), total(core),
       total(cpu), max(memory), total(calls), total(function), total(polling), '', '', '', ''
FROM ({}) WHERE tenant > ?6 GROUP BY tenant ORDER BY tenant LIMIT ?5
)";

/// Some figures come from an executor, which is not trusted, and so may be anything.
std::int64_t figure(std::uint64_t count) {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(count, INT64_MAX));
}

std::int64_t figure(std::chrono::nanoseconds time) {
  return std::max<std::int64_t>(time.count(), 0);
}

std::string_view name_of(ShareState state) {
  if (state == ShareState::Running) return "running";
  return state == ShareState::Ended ? "ended" : "lost";
}

wire::UsageRow read_row(const sqlite::Statement& row) {
  const auto count = [&row](int column) { return static_cast<std::uint64_t>(row.integer(column)); };
  return {.lease = row.text(1),
          .tenant = row.text(2),
          .nodes = row.text(3).substr(0, wire::max_node_list),
          .leases = count(4),
          .incomplete = count(5),
          .started = wire::Timestamp(row.integer(6)),
          .ended = wire::Timestamp(row.integer(7)),
          .core_time = microseconds(row.integer(8)),
          .cpu_time = microseconds(row.integer(9)),
          .peak_memory_bytes = count(10),
          .calls = count(11),
          .function_time = microseconds(row.integer(12)),
          .hot_polling_time = microseconds(row.integer(13)),
          .label = {row.text(14), row.text(15), row.text(16), row.text(17)}};
}

std::int64_t number_after(std::string_view cursor) {
  std::int64_t number = 0;
  const char* end = cursor.data() + cursor.size();
  if (!cursor.empty() && std::from_chars(cursor.data(), end, number).ptr != end) {
    throw Error(ErrorCode::InvalidArgument, "after must be the next of an earlier page");
  }
  return number;
}

}  // namespace

UsageDatabase::UsageDatabase(const std::filesystem::path& file) : connection_(file) {
  // A write-ahead log would be faster, but does not work on a network file system.
  connection_.execute("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY");
  connection_.transaction([this] { create_or_migrate(); });
  connection_.execute(
      "PRAGMA journal_mode = TRUNCATE;"
      "CREATE TEMP TABLE inherited AS SELECT number, core_ns FROM shares WHERE state = 'running'");
}

void UsageDatabase::create_or_migrate() {
  const auto ask = [this](const char* sql) {
    sqlite::Statement statement(connection_, sql);
    return statement.step() ? statement.integer(0) : 0;
  };
  if (ask("SELECT count(*) FROM sqlite_master") == 0) {
    connection_.execute(fmt::format("PRAGMA application_id = {}", application_id));
  }
  if (ask("PRAGMA application_id") != application_id) {
    connection_.fail("another program made it; name another file with --usage-database");
  }
  const std::int64_t version = ask("PRAGMA user_version");
  if (version < 0 || version > schema_version) {
    connection_.fail(
        fmt::format("its schema has version {}, and this rFaaS knows only up to version {}; "
                    "upgrade rFaaS",
                    version, schema_version));
  }
  for (auto step = static_cast<std::size_t>(version); step < migrations.size(); ++step) {
    connection_.execute(fmt::format("{} PRAGMA user_version = {}", migrations.at(step), step + 1));
  }
}

void UsageDatabase::record(const ShareRecords& shares) {
  if (shares.empty()) return;
  connection_.transaction([&] {
    sqlite::Statement statement(connection_, upsert);
    for (const auto& [id, share] : shares) {
      const wire::UsageFigures& usage = share.usage;
      statement
          .with(control::to_hex(id), control::to_hex(share.lease), share.tenant, share.node,
                name_of(share.state), share.started.count(), share.updated.count(),
                figure(usage.core_time), figure(usage.cpu_time), figure(usage.peak_memory_bytes),
                figure(usage.calls), figure(usage.function_time), figure(usage.hot_polling_time),
                share.label.name, share.label.user, share.label.host, share.label.library)
          .step();
    }
  });
}

void UsageDatabase::give_up_on_silent_shares() {
  connection_.execute(
      "UPDATE shares SET state = 'lost' "
      "WHERE state = 'running' AND (number, core_ns) IN (SELECT * FROM inherited)");
}

wire::ListUsage::Reply UsageDatabase::list(const wire::ListUsage& query) {
  constexpr auto limit = static_cast<std::int64_t>(wire::rows_per_page) + 1;
  sqlite::Statement rows(connection_,
                         query.by_tenant
                             ? fmt::format(tenant_totals, ended_leases)
                             : fmt::format("{} ORDER BY first.number LIMIT ?5", ended_leases));
  const std::int64_t since = query.since.count();
  const std::int64_t until = query.until.count();
  if (query.by_tenant) {
    rows.with(std::int64_t{0}, query.tenant, since, until, limit, query.after);
  } else {
    rows.with(number_after(query.after), query.tenant, since, until, limit);
  }
  wire::ListUsage::Reply page;
  std::string cursor;
  while (rows.step()) {
    if (page.rows.size() == wire::rows_per_page) {
      page.next = cursor;
      break;
    }
    cursor = rows.text(0);
    page.rows.push_back(read_row(rows));
  }
  return page;
}

void merge(ShareRecords& known, const wire::ShareRecord& news) {
  const auto [at, fresh] = known.try_emplace(news.share, news);
  wire::ShareRecord& old = at->second;
  if (fresh || old.state == ShareState::Ended) return;
  if (news.state == ShareState::Ended || news.usage.core_time >= old.usage.core_time) old = news;
}

}  // namespace rfaas::cluster
