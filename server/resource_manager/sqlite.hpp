#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

/// Owners for SQLite's objects. Failures throw Error, and name the file.
namespace rfaas::cluster::sqlite {

class Connection {
 public:
  explicit Connection(const std::filesystem::path& file);

  void execute(const std::string& sql);

  /// Runs `work` in a write transaction, which is rolled back if it throws.
  void transaction(const auto& work) {
    execute("BEGIN IMMEDIATE");
    try {
      work();
      execute("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  [[noreturn]] void fail(std::string_view problem) const;

 private:
  friend class Statement;

  void check(int status) const;
  void roll_back();

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Statement {
 public:
  Statement(Connection& connection, const std::string& sql);

  /// Restarts it with values for ?1, ?2 and so on.
  Statement& with(const auto&... values) {
    reset();
    int position = 0;
    (bind(++position, values), ...);
    return *this;
  }

  /// False when there is no further row.
  bool step();

  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] std::string text(int column) const;

 private:
  void reset();
  void bind(int position, std::int64_t value);
  void bind(int position, std::string_view value);

  Connection& connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

}  // namespace rfaas::cluster::sqlite
