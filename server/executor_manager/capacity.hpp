#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace rfaas::node {

/// As many cores as are free, between `min_cores` and `cores`.
struct ShareDemand {
  std::uint32_t cores = 0;
  std::uint32_t min_cores = 0;            ///< 0 for all or nothing.
  std::uint64_t memory_mib_per_core = 0;  ///< 0 for a fair share.
  std::uint32_t step = 1;                 ///< It takes a multiple of this.
};

struct Allocation {
  std::uint32_t cores = 0;
  std::uint64_t memory_mib_per_core = 0;

  [[nodiscard]] std::uint64_t memory_mib() const { return cores * memory_mib_per_core; }
};

/// Counts what is leased, and never lets it exceed what there is.
class Capacity {
 public:
  Capacity(std::uint32_t cores, std::uint64_t memory_mib);

  /// `quota` bounds the cores that the tenant holds, unless it is 0. Throws Error.
  Allocation take(const std::string& tenant, const ShareDemand& demand, std::uint32_t quota);
  void give_back(const std::string& tenant, const Allocation& allocation);

  [[nodiscard]] std::uint32_t free_cores() const { return free_cores_; }
  [[nodiscard]] std::uint64_t free_memory_mib() const { return free_memory_mib_; }

 private:
  std::uint32_t cores_;
  std::uint64_t memory_mib_;
  std::uint32_t free_cores_;
  std::uint64_t free_memory_mib_;
  std::map<std::string, std::uint32_t> held_;
};

/// The CPUs that workers may be bound to, one worker to each.
class CpuPool {
 public:
  using Siblings = std::function<std::vector<std::uint32_t>(std::uint32_t cpu)>;

  /// A CPU on a core with fewer workers goes first, and then one that is `preferred`. `siblings`
  /// gives the hardware threads of a CPU's core.
  CpuPool(std::span<const std::uint32_t> allowed, std::span<const std::uint32_t> preferred,
          const Siblings& siblings);

  /// None unless that many are free.
  std::vector<std::uint32_t> take(std::size_t count);
  void give_back(std::span<const std::uint32_t> cpus);

 private:
  struct Cpu {
    std::uint32_t number = 0;
    std::uint32_t core = 0;  ///< Named by its first thread.
    bool taken = false;
  };

  std::vector<Cpu> cpus_;
  std::map<std::uint32_t, unsigned> workers_on_core_;
};

}  // namespace rfaas::node
