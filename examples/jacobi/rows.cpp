#include "rows.hpp"

#include <numeric>
#include <stdexcept>
#include <vector>

#include <rfaas/function.hpp>

void multiply(std::span<const double> rows, std::span<const double> x, std::span<double> next) {
  const double* row = rows.data();
  for (double& value : next) {
    value = std::transform_reduce(x.begin(), x.end(), row, row[x.size()]);
    row += x.size() + 1;
  }
}

namespace {

/// Each worker has one, which lasts from call to call.
struct Share {
  std::vector<double> rows;
};

void keep(Share& share, std::vector<double> rows) { share.rows = std::move(rows); }

std::size_t step(const Share& share, std::span<const double> x, std::span<double> next) {
  if (share.rows.size() != next.size() * (x.size() + 1)) {
    throw std::runtime_error("this worker holds rows of another size");
  }
  multiply(share.rows, x, next);
  return next.size();
}

}  // namespace

RFAAS_EXPORT(keep);
RFAAS_EXPORT(step);
