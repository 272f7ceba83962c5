#include "benchmarks/support/times.hpp"

#include <algorithm>
#include <numeric>
#include <thread>

namespace rfaas::bench {

Distribution::Distribution(Times times) : sorted_(std::move(times)) { std::ranges::sort(sorted_); }

Time Distribution::quantile(std::size_t per_mille) const {
  const std::size_t rank = (sorted_.size() * per_mille + 999) / 1000;
  return sorted_.at(std::max<std::size_t>(rank, 1) - 1);
}

Time sum(const Times& times) { return std::reduce(times.begin(), times.end()); }

void idle_for(Time time) {
  // Whoever is meant to fall asleep may share this core.
  std::this_thread::yield();
  const auto end = Clock::now() + time;
  while (Clock::now() < end) {
  }
}

}  // namespace rfaas::bench
