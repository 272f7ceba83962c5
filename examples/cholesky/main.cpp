// A task graph. The same three loops either compute the tiles here, or submit calls whose arguments
// are the results of earlier calls. The tiles then pass from worker to worker.

#include <algorithm>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "support/report.hpp"
#include "tiles.hpp"

namespace {

/// The lower half of a symmetric matrix: row i has i + 1 tiles, or Refs to them.
template <class T>
using Triangle = std::vector<std::vector<T>>;

template <class T>
void factorise(Triangle<T>& a, const auto& factor_tile, const auto& solve_tile,
               const auto& update_tile) {
  for (std::size_t k = 0; k < a.size(); ++k) {
    a[k][k] = factor_tile(std::move(a[k][k]));
    for (std::size_t i = k + 1; i < a.size(); ++i) {
      a[i][k] = solve_tile(std::move(a[i][k]), a[k][k]);
      for (std::size_t j = k + 1; j <= i; ++j) {
        a[i][j] = update_tile(std::move(a[i][j]), a[i][k], a[j][k]);
      }
    }
  }
}

template <class From>
auto map_tiles(const Triangle<From>& from, auto convert) {
  Triangle<decltype(convert(from[0][0]))> to(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) {
    for (const From& tile : from[i]) to[i].push_back(convert(tile));
  }
  return to;
}

/// Lehmer's matrix, whose element (i, j) is j / i for 1 <= j <= i. The last element of its factor
/// is sqrt(2n - 1) / n.
Triangle<Tile> lehmer_matrix(std::size_t tiles, std::size_t side) {
  Triangle<Tile> matrix(tiles);
  for (std::size_t i = 0; i < tiles; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      Tile& tile = matrix[i].emplace_back();
      for (std::size_t place = 0; place < side * side; ++place) {
        const std::size_t row = i * side + place / side + 1;
        const std::size_t column = j * side + place % side + 1;
        tile.push_back(static_cast<double>(std::min(row, column)) /
                       static_cast<double>(std::max(row, column)));
      }
    }
  }
  return matrix;
}

int run(const example::Flags& flags) {
  const std::size_t tiles = flags.number("tiles", 1, 256);
  const std::size_t side = flags.number("side", 1, 2048);
  const Triangle<Tile> matrix = lehmer_matrix(tiles, side);
  const rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                                   .cores = flags.cores(),
                                                   .transport = flags.transport(),
                                                   .hot_timeout = example::hot_timeout});
  const auto submitting = [](auto function) {
    return [function](const auto&... refs) { return function.submit(refs...); };
  };

  Triangle<Tile> local;
  Triangle<Tile> offloaded;
  const example::Comparison times = example::compare(
      flags.number("repetitions", 1, 1000),
      [&] {
        local = matrix;
        factorise(local, factor, solve, update);
      },
      [&] {
        auto refs = map_tiles(matrix, [&](const Tile& tile) { return lease.put(tile); });
        factorise(refs, submitting(lease.function<decltype(factor)>("factor")),
                  submitting(lease.function<decltype(solve)>("solve")),
                  submitting(lease.function<decltype(update)>("update")));
        offloaded = map_tiles(refs, [](const rfaas::Ref<Tile>& tile) { return tile.get(); });
      });
  example::check_against_local(offloaded == local);

  example::report(flags, {{"order", tiles * side},
                          {"calls", tiles * (tiles + 1) * (tiles + 2) / 6},
                          {"last_element", offloaded.back().back().back()},
                          {"transport", to_string(lease.transport())},
                          {"cores", std::size_t{lease.cores()}},
                          {"one_local_core_ms", times.local_ms},
                          {"offloaded_ms", times.offloaded_ms}});
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Makes a tiled Cholesky factorisation as a graph of calls on leased workers, and on one "
      "core.",
      {{"tiles", "N", "Tiles along each side of the matrix", "16"},
       {"side", "N", "Elements along each side of a tile", "96"},
       {"cores", "N", "Workers", example::cores_here()},
       {"repetitions", "N", "Timed runs of each, after the first", "5"}}};
  return example::run(argc, argv, usage, run);
}
