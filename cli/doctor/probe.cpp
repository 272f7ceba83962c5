// The function library that rfaas doctor sends to a node.

#include <algorithm>
#include <span>

#include <rfaas/function.hpp>

namespace {

std::size_t mirror(std::span<const char> in, std::span<char> out) {
  if (in.size() <= out.size()) std::ranges::reverse_copy(in, out.begin());
  return in.size();
}

std::size_t size_of(std::span<const char> in, std::span<std::uint64_t> out) {
  if (!out.empty()) out[0] = in.size();
  return 1;
}

}  // namespace

RFAAS_EXPORT(mirror);
RFAAS_EXPORT(size_of);
