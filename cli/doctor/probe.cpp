// The function library that rfaas doctor sends to a node.

#include <algorithm>
#include <span>

#include <rfaas/function.hpp>

namespace {

std::size_t mirror(std::span<const char> in, std::span<char> out) {
  if (in.size() <= out.size()) std::ranges::reverse_copy(in, out.begin());
  return in.size();
}

}  // namespace

RFAAS_EXPORT(mirror);
