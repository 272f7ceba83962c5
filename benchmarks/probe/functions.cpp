// What the probes call beside the sample functions.

#include <chrono>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>

#include <rfaas/function.hpp>

#include "churn.hpp"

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

}  // namespace

RFAAS_EXPORT(churn);
RFAAS_EXPORT(wait_for_removal);
