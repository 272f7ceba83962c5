#include "price.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <rfaas/function.hpp>

namespace {

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

Price black_scholes(const Option& option) {
  const double spread = option.volatility * std::sqrt(option.years);
  const double discounted = option.strike * std::exp(-option.rate * option.years);
  const double d1 = std::log(option.spot / discounted) / spread + spread / 2;
  const double call = option.spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  return {.call = call, .put = call - option.spot + discounted};
}

}  // namespace

std::size_t price(std::span<const Option> options, std::span<Price> prices) {
  if (options.size() <= prices.size()) {
    std::ranges::transform(options, prices.begin(), black_scholes);
  }
  return options.size();
}
RFAAS_EXPORT(price);
