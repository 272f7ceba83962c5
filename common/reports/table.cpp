#include "common/reports/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <stdexcept>

#include "base/text.hpp"
#include "common/settings/json.hpp"

namespace rfaas::reports {
namespace {

std::size_t width_of(std::string_view utf8) {
  return static_cast<std::size_t>(std::ranges::count_if(
      utf8, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; }));
}

std::string heading_of(const Table::Column& column) {
  if (!column.heading.empty()) return column.heading;
  std::string heading = column.key;
  for (char& letter : heading) {
    letter =
        letter == '_' ? ' ' : static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  }
  return heading;
}

}  // namespace

Cell::Cell(bool truth)
    : kind_(Kind::Boolean), value_(truth ? "true" : "false"), shown_(truth ? "yes" : "no") {}

Cell::Cell(double number, int decimals) {
  if (!std::isfinite(number)) return;
  kind_ = Kind::Number;
  value_ = fmt::format("{:.{}f}", number, decimals);
}

Cell Cell::shown_as(std::string text) const {
  Cell copy = *this;
  copy.shown_ = std::move(text);
  return copy;
}

std::string Cell::text() const {
  if (!shown_.empty()) return base::printable(shown_);
  return value_.empty() ? "-" : base::printable(value_);
}

std::string Cell::csv() const {
  if (kind_ != Kind::Text) return value_;
  std::string text = (value_.find_first_of("=+-@\t\r") == 0 ? "'" : "") + value_;
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string Cell::json() const {
  if (kind_ == Kind::Nothing) return "null";
  return kind_ == Kind::Text ? settings::json_string(value_) : value_;
}

void Table::add(std::vector<Cell> row) {
  if (row.size() != columns_.size()) throw std::logic_error("a row needs a cell for each column");
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  std::vector<std::string> lines(rows_.size() + 1);
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    std::vector<std::string> texts{heading_of(columns_[column])};
    std::size_t width = width_of(texts.front());
    bool numbers = false;
    for (const auto& row : rows_) {
      width = std::max(width, width_of(texts.emplace_back(row[column].text())));
      numbers = numbers || row[column].is_number();
    }
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(width - width_of(texts[line]), ' ');
      lines[line] += (numbers ? padding + texts[line] : texts[line] + padding) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string Table::csv() const {
  std::string text;
  const auto add_line = [&text](const std::vector<Cell>& cells) {
    for (const Cell& cell : cells) text += cell.csv() + (&cell == &cells.back() ? '\n' : ',');
  };
  std::vector<Cell> keys;
  keys.reserve(columns_.size());
  for (const Column& column : columns_) keys.emplace_back(column.key);
  add_line(keys);
  std::ranges::for_each(rows_, add_line);
  return text;
}

std::string Table::json() const {
  std::string text = "[";
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    text += (row == 0 ? "\n  " : ",\n  ") + json(row);
  }
  return text + (rows_.empty() ? "]" : "\n]");
}

std::string Table::json(std::size_t row) const {
  std::string text = "{";
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    text += fmt::format("{}\"{}\": {}", column == 0 ? "" : ", ", columns_[column].key,
                        rows_.at(row)[column].json());
  }
  return text + '}';
}

}  // namespace rfaas::reports
