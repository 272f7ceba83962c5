#pragma once

#include <cstdint>

namespace rfaas::bench {

/// A fixed amount of arithmetic that touches no memory: steps of a linear congruential generator,
/// each of which needs the one before. Unlike spinning on a clock, it gets nowhere while its thread
/// is off the core.
[[gnu::noinline]] inline std::uint64_t churn(std::uint64_t seed, std::uint64_t steps) {
  for (; steps != 0; --steps) {
    seed = seed * 6'364'136'223'846'793'005U + 1'442'695'040'888'963'407U;
    asm volatile("" : "+r"(seed));  // No compiler may fold steps together, or drop them.
  }
  return seed;
}

}  // namespace rfaas::bench
