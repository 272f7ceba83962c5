#include "work.hpp"

#include <algorithm>

#include <rfaas/function.hpp>

std::size_t work(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) {
  if (in.empty() || in.size() > out.size()) return in.size();
  std::uint64_t state = 1;
  for (std::uint64_t step = 0; step < in[0]; ++step) {
    state = (state ^ (state >> 29)) * 0x9E37'79B9'7F4A'7C15;
  }
  std::ranges::transform(in, out.begin(), [state](std::uint64_t word) { return word + state; });
  return in.size();
}
RFAAS_EXPORT(work);
