#include "count.hpp"

#include <algorithm>

#include <rfaas/function.hpp>

namespace {

bool is_prime(std::uint64_t number) {
  if (number % 2 == 0) return number == 2;
  for (std::uint64_t divisor = 3; divisor * divisor <= number; divisor += 2) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

std::uint64_t primes_in(Interval interval) {
  std::uint64_t count = 0;
  for (std::uint64_t number = interval.first; number < interval.end; ++number) {
    if (is_prime(number)) ++count;
  }
  return count;
}

}  // namespace

std::size_t count_primes(std::span<const Interval> intervals, std::span<std::uint64_t> counts) {
  if (intervals.size() <= counts.size()) {
    std::ranges::transform(intervals, counts.begin(), primes_in);
  }
  return intervals.size();
}
RFAAS_EXPORT(count_primes);
