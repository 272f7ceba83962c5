// A parallel map over registered vectors. On shm the workers compute in the caller's own memory.

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "price.hpp"
#include "support/report.hpp"

namespace {

template <class T>
using Registered = std::vector<T, rfaas::RdmaAllocator<T>>;

std::vector<Option> random_options(std::size_t count) {
  std::mt19937_64 random(count);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  std::vector<Option> options(count);
  for (Option& option : options) {
    option = {between(50, 150), between(50, 150), between(0, 0.1), between(0.1, 0.6),
              between(0.1, 5)};
  }
  return options;
}

void price_with_openmp(std::span<const Option> options, std::span<Price> prices, unsigned cores) {
  constexpr std::size_t chunk = 1024;
#pragma omp parallel for num_threads(cores) schedule(dynamic)
  for (std::size_t first = 0; first < options.size(); first += chunk) {
    price(options.subspan(first, std::min(chunk, options.size() - first)), prices.subspan(first));
  }
}

/// Another node's maths library may round differently.
bool agree(const Price& a, const Price& b) {
  return std::abs(a.call - b.call) < 1e-9 && std::abs(a.put - b.put) < 1e-9;
}

int run(const example::Flags& flags) {
  const std::size_t count = flags.number("options", 1, 1'000'000'000);
  const std::size_t repetitions = flags.number("repetitions", 1, 1000);
  const unsigned cores = flags.cores();
  const std::vector<Option> local_options = random_options(count);
  std::vector<Price> local_prices(count);

  const rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                                   .cores = cores,
                                                   .transport = flags.transport(),
                                                   .hot_timeout = example::hot_timeout});
  const rfaas::Function remote_price = lease.function("price");
  const Registered<Option> options(local_options.begin(), local_options.end(), lease);
  Registered<Price> prices(count, lease);

  // Enough calls that the workers finish together, and few enough that handing them out is cheap.
  const std::size_t chunk = count / (16 * cores) + 1;
  const example::Comparison times = example::compare(
      repetitions, [&] { price_with_openmp(local_options, local_prices, cores); },
      [&] { remote_price.map(rfaas::chunks(options, chunk), rfaas::chunks(prices, chunk)); });

  example::check_against_local(std::ranges::equal(prices, local_prices, agree));
  example::report_against_openmp(flags,
                                 {{"options", count},
                                  {"transport", to_string(lease.transport())},
                                  {"cores", std::size_t{cores}}},
                                 times);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Prices random options on leased workers, and with OpenMP on as many cores.",
      {{"options", "N", "How many to price", "2000000"},
       {"cores", "N", "Workers, and OpenMP threads", example::cores_here()},
       {"repetitions", "N", "Timed runs of each, after the first", "11"}}};
  return example::run(argc, argv, usage, run);
}
