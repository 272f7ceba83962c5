#include "benchmarks/support/cores.hpp"

#include <sched.h>

#include <array>

#include "base/os/descriptor.hpp"
#include "common/program/log.hpp"

namespace rfaas::bench {
namespace {

/// The kernel refuses a mask that is shorter than its own, which may have up to 8192 bits.
using Mask = std::array<cpu_set_t, 8>;

bool run_on(const std::vector<unsigned>& cores) noexcept {
  Mask mask{};
  for (const unsigned core : cores) CPU_SET_S(core, sizeof mask, mask.data());
  return ::sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

}  // namespace

std::vector<unsigned> allowed_cores() {
  Mask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    base::throw_errno("find the cores that this process may use");
  }
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < 8 * sizeof mask; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

CoreBinding::CoreBinding(const std::vector<unsigned>& cores) : before_(allowed_cores()) {
  if (!run_on(cores)) base::throw_errno("bind a thread to its cores");
}

CoreBinding::~CoreBinding() { run_on(before_); }

PlacedClient::PlacedClient(const cli::ClientFlags& flags, const LeaseOptions& lease) {
  const std::vector<unsigned> cores = allowed_cores();
  if (!lease.pin_threads) {
    client_ = flags.connect();
  } else if (!flags.is_local()) {
    // A manager that happens to run on this machine hands out its first cores first.
    client_ = flags.connect();
    own_core_.emplace(std::vector{cores.back()});
  } else if (cores.size() <= lease.cores) {
    log::warning(
        "the client is not bound to a core: that takes {} cores, and this process may use {}",
        lease.cores + 1, cores.size());
    client_ = flags.connect();
  } else {
    {
      const CoreBinding for_the_manager({cores.begin() + 1, cores.end()});
      client_ = flags.connect();
    }
    own_core_.emplace(std::vector{cores.front()});
  }
}

}  // namespace rfaas::bench
