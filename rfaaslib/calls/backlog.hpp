#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "rfaaslib/calls/caller.hpp"

namespace rfaas::detail {

/// A set of callers' ids.
using Callers = std::uint64_t;
constexpr Callers only(std::uint8_t caller) { return Callers{1} << caller; }
static_assert(Caller::max_ids == 64);

/// The calls that wait for any worker to be free. Each calling thread has a queue of its own, and
/// the queues take turns, so that no thread waits for another's long list or large copy.
class Backlog {
 public:
  void push_back(Call& call) {
    queues_[call.settings.caller].push_back(call);
    waiting_ |= only(call.settings.caller);
  }

  void put_back(Call& call) {
    insert_in_order(queues_[call.settings.caller], call);
    waiting_ |= only(call.settings.caller);
  }

  void remove(Call& call) {
    CallList& queue = queues_[call.settings.caller];
    queue.erase(CallList::s_iterator_to(call));
    if (queue.empty()) waiting_ &= ~only(call.settings.caller);
  }

  /// Those who have calls here.
  [[nodiscard]] Callers waiting() const { return waiting_; }

  /// The first call of whoever has the turn among these callers, all of whom are waiting.
  Call& next_of(Callers callers) {
    const auto skipped = static_cast<unsigned>(std::countr_zero(std::rotr(callers, turn_)));
    return queues_[(static_cast<unsigned>(turn_) + skipped) % Caller::max_ids].front();
  }

  void end_turn(std::uint8_t caller) { turn_ = caller + 1; }

 private:
  Callers waiting_ = 0;
  int turn_ = 0;
  std::array<CallList, Caller::max_ids> queues_;
};

}  // namespace rfaas::detail
