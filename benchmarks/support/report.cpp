#include "benchmarks/support/report.hpp"

#include <fmt/core.h>

#include "base/os/files.hpp"

namespace rfaas::bench {

void add_figures(Fields& fields, const Times& times) {
  const Distribution distribution(times);
  const auto quantile = [&](std::size_t per_mille) {
    return reports::Cell(microseconds(distribution.quantile(per_mille)), 3);
  };
  const double mean = microseconds(sum(times)) / static_cast<double>(times.size());
  fields.insert(fields.end(), {{"min_us", quantile(0)},
                               {"median_us", quantile(500)},
                               {"p90_us", quantile(900)},
                               {"p99_us", quantile(990)},
                               {"p999_us", quantile(999)},
                               {"max_us", quantile(1000)},
                               {"mean_us", {mean, 3}}});
}

std::string as_json(const Fields& fields) {
  std::vector<reports::Table::Column> columns;
  std::vector<reports::Cell> row;
  for (const auto& [key, value] : fields) {
    columns.emplace_back(key);
    row.push_back(value);
  }
  reports::Table table(std::move(columns));
  table.add(std::move(row));
  return table.json(0) + '\n';
}

std::string as_lines(const Fields& fields) {
  std::string text;
  for (const auto& [key, value] : fields) text += fmt::format("{:<24} {}\n", key, value.text());
  return text;
}

void write_csv(const std::filesystem::path& file, std::string_view header, std::size_t rows,
               const std::function<Times(std::size_t)>& columns) {
  std::string text = fmt::format("{}\n", header);
  for (std::size_t id = 0; id < rows; ++id) {
    text += std::to_string(id);
    for (const Time time : columns(id)) text += fmt::format(",{}", time.count());
    text += '\n';
  }
  base::write_file_atomically(file, text);
}

void write_csv(const std::filesystem::path& file, const Times& times) {
  write_csv(file, "id,time", times.size(), [&](std::size_t id) { return Times{times[id]}; });
}

}  // namespace rfaas::bench
