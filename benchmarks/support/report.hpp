#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/support/times.hpp"
#include "common/reports/table.hpp"

/// The forms in which every benchmark gives its figures.
namespace rfaas::bench {

using Fields = std::vector<std::pair<std::string, reports::Cell>>;

/// Appends the least, some percentiles, the greatest and the mean, in microseconds.
void add_figures(Fields& fields, const Times& times);

std::string as_json(const Fields& fields);
std::string as_lines(const Fields& fields);

/// Writes `header`, and for each row its number and its `columns` in nanoseconds.
void write_csv(const std::filesystem::path& file, std::string_view header, std::size_t rows,
               const std::function<Times(std::size_t)>& columns);
void write_csv(const std::filesystem::path& file, const Times& times);

}  // namespace rfaas::bench
