// What the probes call beside the sample functions.

#include "benchmarks/probe/functions.hpp"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>

#include <rfaas/function.hpp>

#include "benchmarks/support/churn.hpp"

namespace {

/// Takes a seed and a number of steps.
std::size_t churn(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) {
  if (in.size() != 2) throw std::invalid_argument("churn takes a seed and a number of steps");
  if (!out.empty()) out[0] = rfaas::bench::churn(in[0], in[1]);
  return 1;
}

/// Keeps its worker from other calls for as long as there is a file at the path.
std::size_t wait_for_removal(std::span<const char> path, std::span<std::byte> /*out*/) {
  while (std::filesystem::exists(std::string(path.begin(), path.end()))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return 0;
}

std::size_t next_in_place(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) {
  if (in.size() != 1) throw std::invalid_argument("next_in_place takes one number");
  if (!out.empty()) out[0] = in[0] + 1;
  return 1;
}

/// The same in every process of a machine.
std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

RFAAS_EXPORT(churn);
RFAAS_EXPORT(next_in_place);
RFAAS_EXPORT(wait_for_removal);

namespace rfaas::bench {

std::uint64_t next(std::uint64_t number) { return number + 1; }

std::int64_t own_process() { return ::getpid(); }

std::vector<std::uint64_t> make_value(std::uint64_t first, std::uint64_t count) {
  std::vector<std::uint64_t> value(count);
  std::iota(value.begin(), value.end(), first);
  value.at(count - 1) = static_cast<std::uint64_t>(nanoseconds_now());
  return value;
}

std::int64_t read_value(std::span<const std::uint64_t> value, std::uint64_t first,
                        std::uint64_t stride) {
  if (value.empty()) throw std::runtime_error("the value is empty");
  for (std::size_t at = 0; at + 1 < value.size(); at += stride) {
    if (value[at] != first + at) throw std::runtime_error("the value has a wrong number");
  }
  return nanoseconds_now() - static_cast<std::int64_t>(value.back());
}

RFAAS_EXPORT(make_value);
RFAAS_EXPORT(next);
RFAAS_EXPORT(own_process);
RFAAS_EXPORT(read_value);
RFAAS_EXPORT(update_cell);

}  // namespace rfaas::bench
