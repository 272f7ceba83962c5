#include "tiles.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include <rfaas/function.hpp>

namespace {

std::size_t side_of(TileView tile) { return static_cast<std::size_t>(std::sqrt(tile.size())); }

double dot(const double* left, const double* right, std::size_t count) {
  return std::transform_reduce(left, left + count, right, 0.0);
}

}  // namespace

Tile factor(Tile tile) {
  const std::size_t n = side_of(tile);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const double rest = tile[i * n + j] - dot(&tile[i * n], &tile[j * n], j);
      if (i == j && !(rest > 0)) throw std::domain_error("the matrix is not positive definite");
      tile[i * n + j] = i == j ? std::sqrt(rest) : rest / tile[j * n + j];
    }
    for (std::size_t j = i + 1; j < n; ++j) tile[i * n + j] = 0;
  }
  return tile;
}
RFAAS_EXPORT(factor);

Tile solve(Tile tile, TileView lower) {
  const std::size_t n = side_of(tile);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < n; ++j) {
      tile[i * n + j] = (tile[i * n + j] - dot(&tile[i * n], &lower[j * n], j)) / lower[j * n + j];
    }
  }
  return tile;
}
RFAAS_EXPORT(solve);

Tile update(Tile tile, TileView left, TileView right) {
  const std::size_t n = side_of(tile);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < n; ++j) tile[i * n + j] -= dot(&left[i * n], &right[j * n], n);
  }
  return tile;
}
RFAAS_EXPORT(update);
