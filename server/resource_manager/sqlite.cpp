#include "server/resource_manager/sqlite.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include "rfaas/error.hpp"

namespace rfaas::cluster::sqlite {

Connection::Connection(const std::filesystem::path& file)
    : name_(file.string()), handle_(nullptr, sqlite3_close) {
  constexpr int busy_timeout_ms = 2000;
  sqlite3* opened = nullptr;
  // An absolute path is never taken for a URI or for ":memory:".
  const int status = sqlite3_open(std::filesystem::absolute(file).c_str(), &opened);
  handle_.reset(opened);
  check(status);
  check(sqlite3_busy_timeout(opened, busy_timeout_ms));
}

void Connection::execute(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::fail(std::string_view problem) const {
  throw Error(ErrorCode::SystemError,
              fmt::format("cannot use the usage database {}: {}", name_, problem));
}

void Connection::check(int status) const {
  if (status != SQLITE_OK) fail(sqlite3_errmsg(handle_.get()));
}

void Connection::roll_back() { sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

Statement::Statement(Connection& connection, const std::string& sql)
    : connection_(connection), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  connection.check(
      sqlite3_prepare_v2(connection.handle_.get(), sql.c_str(), -1, &prepared, nullptr));
  handle_.reset(prepared);
}

bool Statement::step() {
  const int status = sqlite3_step(handle_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_.check(status);
  return status == SQLITE_ROW;
}

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(handle_.get(), column);
}

std::string Statement::text(int column) const {
  const unsigned char* letters = sqlite3_column_text(handle_.get(), column);
  return {letters, letters + sqlite3_column_bytes(handle_.get(), column)};
}

void Statement::reset() { sqlite3_reset(handle_.get()); }

void Statement::bind(int position, std::int64_t value) {
  connection_.check(sqlite3_bind_int64(handle_.get(), position, value));
}

void Statement::bind(int position, std::string_view value) {
  connection_.check(sqlite3_bind_text64(handle_.get(), position, value.empty() ? "" : value.data(),
                                        value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

}  // namespace rfaas::cluster::sqlite
