// The sample functions, which the demo and the benchmarkers call.

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include <rfaas/function.hpp>

/// A classic function. It does next to no work, but claims a result as large as its input, so a
/// call to it times the transfer in both directions.
extern "C" std::uint32_t empty(void* in, std::uint32_t size, void* out) {
  std::memcpy(out, in, std::min<std::uint32_t>(size, 4));
  return size;
}

namespace {

std::size_t noop(std::span<const std::byte> /*in*/, std::span<std::byte> /*out*/) { return 0; }

std::size_t echo(std::span<const std::byte> in, std::span<std::byte> out) {
  if (in.size() <= out.size()) std::copy(in.begin(), in.end(), out.begin());
  return in.size();
}

std::size_t reverse(std::span<const char> in, std::span<char> out) {
  if (in.size() <= out.size()) std::ranges::reverse_copy(in, out.begin());
  return in.size();
}

std::size_t square(std::span<const double> in, std::span<double> out) {
  if (in.size() <= out.size())
    std::ranges::transform(in, out.begin(), [](double x) { return x * x; });
  return in.size();
}

/// The id of the worker's thread, and how often it has gone to sleep.
std::size_t worker_info(std::span<const std::byte> /*in*/, std::span<std::int64_t> out) {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  if (out.size() >= 2) {
    out[0] = static_cast<pid_t>(::syscall(SYS_gettid));
    out[1] = usage.ru_nvcsw;
  }
  return 2;
}

}  // namespace

RFAAS_EXPORT(noop);
RFAAS_EXPORT(echo);
RFAAS_EXPORT(reverse);
RFAAS_EXPORT(square);
RFAAS_EXPORT(worker_info);
