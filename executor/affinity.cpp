#include "executor/affinity.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <array>

#include "base/os/backoff.hpp"
#include "base/os/descriptor.hpp"

namespace rfaas::executor {
namespace {

/// Room for as many CPUs as Linux can be built for.
class CpuSet {
 public:
  void add(std::size_t cpu) { CPU_SET_S(cpu, sizeof sets_, sets_.data()); }
  void remove(std::size_t cpu) { CPU_CLR_S(cpu, sizeof sets_, sets_.data()); }
  void keep_only(const CpuSet& other) {
    CPU_AND_S(sizeof sets_, sets_.data(), sets_.data(), other.sets_.data());
  }
  [[nodiscard]] bool empty() const { return CPU_COUNT_S(sizeof sets_, sets_.data()) == 0; }

  bool load_affinity() { return ::sched_getaffinity(0, sizeof sets_, sets_.data()) == 0; }
  bool set_affinity() { return ::sched_setaffinity(0, sizeof sets_, sets_.data()) == 0; }

 private:
  std::array<cpu_set_t, 8192 / CPU_SETSIZE> sets_{};
};

}  // namespace

void bind_to_cpus(std::span<const std::uint32_t> cpus) {
  CpuSet set;
  for (const std::uint32_t cpu : cpus) set.add(cpu);
  if (!set.set_affinity()) base::throw_errno(fmt::format("bind a worker to CPU {}", cpus[0]));
}

void move_among(std::span<const std::uint32_t> cpus) {
  CpuSet allowed;
  CpuSet target;
  for (const std::uint32_t cpu : cpus) target.add(cpu);
  if (!allowed.load_affinity()) return;
  target.keep_only(allowed);
  if (!target.empty() && target.set_affinity()) allowed.set_affinity();
}

// The scheduler would separate two spinning threads by itself, but only after milliseconds. It
// never separates two workers for the sake of a caller, since it cannot know that the caller only
// waits.
void migrate(wire::Cpu caller, std::span<const wire::Cpu> workers) {
  CpuSet allowed;
  if (!allowed.load_affinity()) return;
  CpuSet target = allowed;
  for (const wire::Cpu cpu : workers) target.remove(cpu);
  CpuSet alone = target;
  alone.remove(caller);
  if (!alone.empty()) target = alone;

  const int before = ::sched_getcpu();
  if (target.empty() || !target.set_affinity()) return;
  allowed.set_affinity();
  if (::sched_getcpu() != before) base::Backoff::forget_core();
}

}  // namespace rfaas::executor
