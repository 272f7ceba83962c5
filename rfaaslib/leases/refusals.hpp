#pragma once

#include <string>
#include <utility>
#include <vector>

#include "rfaas/error.hpp"

namespace rfaas::detail {

/// Why each node that was tried gave no cores.
class Refusals {
 public:
  /// Replaces what the node said before. A released lease is no node's refusal: that is thrown on.
  void add(const std::string& node, const Error& error);

  [[nodiscard]] bool empty() const { return refusals_.empty(); }

  /// It has the code for which a retry is likeliest to succeed: a node that is full matters more
  /// than one that is down.
  [[nodiscard]] Error summary(unsigned cores) const;

 private:
  std::vector<std::pair<std::string, Error>> refusals_;
};

}  // namespace rfaas::detail
