#include "rfaaslib/leases/descriptor_limit.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/os/locks.hpp"
#include "rfaaslib/leases/route.hpp"

namespace rfaas::detail {
namespace {

/// Below this many, no limit that people choose is in the way.
constexpr std::size_t few_descriptors = 32;

struct Reserves {
  base::Mutex mutex;
  rlim_t programs_limit RFAAS_GUARDED_BY(mutex) = 0;  // What the program set, or started with.
  rlim_t raised_to RFAAS_GUARDED_BY(mutex) = 0;
  std::atomic<std::size_t> total{0};
};

constinit Reserves reserves;

}  // namespace

DescriptorReserve::DescriptorReserve(std::size_t workers, Transport transport)
    : descriptors_(workers * backend_of(transport).descriptors) {
  const std::size_t total = reserves.total += descriptors_;
  if (total <= few_descriptors) return;
  const base::Lock lock(reserves.mutex);
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (limit.rlim_cur != reserves.raised_to) reserves.programs_limit = limit.rlim_cur;
  if (total <= reserves.programs_limit / 4) return;
  limit.rlim_cur = std::clamp(reserves.programs_limit + total, limit.rlim_cur, limit.rlim_max);
  if (::setrlimit(RLIMIT_NOFILE, &limit) == 0) reserves.raised_to = limit.rlim_cur;
}

DescriptorReserve::~DescriptorReserve() { reserves.total -= descriptors_; }

}  // namespace rfaas::detail
