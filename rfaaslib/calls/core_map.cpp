#include "rfaaslib/calls/core_map.hpp"

#include <algorithm>

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;

constexpr base::Clock::duration shortest_pause = 100us;
constexpr base::Clock::duration longest_pause = 50ms;
constexpr std::size_t most_cpus_in_a_plan = rdmalib::max_body_size / sizeof(wire::Cpu);

}  // namespace

void CoreMap::reserve(unsigned workers) {
  if (workers > workers_.size()) workers_.resize(workers);
  plan_.reserve(std::min(workers_.size(), most_cpus_in_a_plan));
}

std::span<const wire::Cpu> CoreMap::plan_move(unsigned worker, Sharing sharing, wire::Cpu caller,
                                              base::Deadline now) {
  Attempts& attempts = attempts_[static_cast<std::size_t>(sharing)];
  if (now < attempts.next) return {};
  // If sharing had stopped for a while, the last attempt worked.
  const bool persists = now - attempts.next < attempts.pause;
  attempts.pause = persists ? std::min(2 * attempts.pause, longest_pause) : shortest_pause;
  attempts.next = now + attempts.pause;

  plan_.assign(1, caller);
  for (unsigned other = 0; other < workers_.size() && plan_.size() < most_cpus_in_a_plan; ++other) {
    if (other != worker && workers_[other].round == round_) plan_.push_back(*workers_[other].cpu);
  }
  ++round_;
  return plan_;
}

}  // namespace rfaas::detail
