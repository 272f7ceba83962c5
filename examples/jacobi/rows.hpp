#pragma once

#include <cstddef>
#include <span>

/// One Jacobi step is x' = Mx + c. Each of `rows` is a row of M followed by its element of c, and
/// gives one element of `next`.
void multiply(std::span<const double> rows, std::span<const double> x, std::span<double> next);
