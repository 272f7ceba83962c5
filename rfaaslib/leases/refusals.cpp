#include "rfaaslib/leases/refusals.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace rfaas::detail {

void Refusals::add(const std::string& node, const Error& error) {
  if (error.code() == ErrorCode::LeaseEnded) throw Error(error);
  std::erase_if(refusals_, [&](const auto& refusal) { return refusal.first == node; });
  refusals_.emplace_back(node, error);
}

Error Refusals::summary(unsigned cores) const {
  constexpr std::size_t most_shown = 8;
  std::string text = fmt::format("cannot lease {} core{}", cores, cores == 1 ? "" : "s");
  if (refusals_.empty()) return {ErrorCode::NoCapacity, text + ": there is no node to ask"};

  ErrorCode code = ErrorCode::Unreachable;
  std::size_t shown = 0;
  for (const auto& [node, error] : refusals_) {
    if (code == ErrorCode::Unreachable || error.code() == ErrorCode::NoCapacity)
      code = error.code();
    if (++shown > most_shown) continue;
    text +=
        fmt::format("{} node {}: {}", shown == 1 ? ":" : ";", base::printable(node), error.what());
  }
  if (shown > most_shown) text += fmt::format("; and {} more nodes", shown - most_shown);
  return {code, text};
}

}  // namespace rfaas::detail
