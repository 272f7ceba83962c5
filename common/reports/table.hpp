#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rfaas::reports {

/// One value of a report.
class Cell {
 public:
  Cell() = default;  ///< No value: "-" in a table, nothing in CSV, and null in JSON.
  Cell(std::string text) : kind_(Kind::Text), value_(std::move(text)) {}
  Cell(std::string_view text) : Cell(std::string(text)) {}
  Cell(const char* text) : Cell(std::string(text)) {}
  Cell(bool truth);
  template <std::integral T>
  Cell(T number) : kind_(Kind::Number), value_(std::to_string(number)) {}
  Cell(double number, int decimals);

  /// The same value, which a table shows as `text`: "1.5 GiB" for a count of bytes, say.
  [[nodiscard]] Cell shown_as(std::string text) const;

  [[nodiscard]] bool is_number() const { return kind_ == Kind::Number; }
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string csv() const;
  [[nodiscard]] std::string json() const;

 private:
  enum class Kind : std::uint8_t { Nothing, Text, Boolean, Number };

  Kind kind_ = Kind::Nothing;
  std::string value_;
  std::string shown_;
};

/// A report, for people or for programs. Text stays text in each form.
class Table {
 public:
  struct Column {
    Column(const char* name) : key(name) {}
    Column(std::string name, std::string title = {})
        : key(std::move(name)), heading(std::move(title)) {}

    std::string key;      ///< Such as "free_cores", for CSV and JSON.
    std::string heading;  ///< For people. By default the key in capitals.
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// One cell for each column.
  void add(std::vector<Cell> row);
  [[nodiscard]] std::size_t size() const { return rows_.size(); }

  /// Aligned lines under a heading.
  [[nodiscard]] std::string text() const;

  /// With a header line. Text that a spreadsheet would run as a formula gets a ' in front.
  [[nodiscard]] std::string csv() const;

  /// An array of objects, or one row's object. Neither ends with a line break.
  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string json(std::size_t row) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace rfaas::reports
