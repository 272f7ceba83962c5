#pragma once

#include <cstddef>
#include <span>

/// A European option.
struct Option {
  double spot, strike, rate, volatility, years;
};

struct Price {
  double call, put;
};

std::size_t price(std::span<const Option> options, std::span<Price> prices);
