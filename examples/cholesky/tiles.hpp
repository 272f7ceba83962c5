#pragma once

#include <span>
#include <vector>

/// A square block of a matrix, row by row.
using Tile = std::vector<double>;
using TileView = std::span<const double>;

/// The lower triangular L for which L L' is `tile`. Throws if there is none.
Tile factor(Tile tile);

/// The X for which X L' is `tile`.
Tile solve(Tile tile, TileView lower);

/// `tile` less `left` times the transpose of `right`.
Tile update(Tile tile, TileView left, TileView right);
