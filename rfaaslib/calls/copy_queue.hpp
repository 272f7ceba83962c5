#pragma once

#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

/// Calls that are Preparing or Unpacking, until a thread has made their copies outside the engine's
/// lock. Not thread-safe.
class CopyQueue {
 public:
  void add(Call& call, std::size_t size);

  /// True if the copy had not begun. Otherwise it is cut short.
  bool cancel(Call& call);

  /// Hands out a new one: `own`, or else one of at most this size.
  Call* begin(std::size_t most, const Call* own);

  /// Sets the new ones aside for `begin_deferred`. Returns how many.
  std::size_t defer();
  Call* begin_deferred();

  void end() { --unfinished_; }

  [[nodiscard]] bool has_new() const { return !new_.empty(); }
  [[nodiscard]] bool empty() const { return unfinished_ == 0; }

 private:
  CallList new_;
  CallList deferred_;
  std::size_t unfinished_ = 0;  // Those, and the ones that are under way.
};

}  // namespace rfaas::detail
