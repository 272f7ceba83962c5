// Data that stays on the workers. Each gets its shard once, and the weights pass between them
// without visiting the caller. When a worker is killed, what it held is sent or computed again.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "descent.hpp"
#include "support/report.hpp"

namespace {

using Shard = std::vector<double>;
constexpr std::size_t features = 32;

/// A row's label is 1 if its features add up to more than 0, so the best weights are all equal.
std::vector<Shard> random_shards(std::size_t count, std::size_t rows) {
  std::mt19937_64 random(rows);
  std::normal_distribution feature;
  std::vector<Shard> shards(count);
  for (std::size_t row = 0; row < rows; ++row) {
    Shard& shard = shards[row % count];
    for (std::size_t i = 0; i < features; ++i) shard.push_back(feature(random));
    shard.push_back(std::reduce(shard.end() - features, shard.end()) > 0 ? 1 : 0);
  }
  return shards;
}

Weights train_here(const std::vector<Shard>& shards, std::size_t rounds, double rate) {
  Weights weights(features);
  std::vector<Weights> parts(shards.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < shards.size(); ++i) parts[i] = gradient(shards[i], weights);
    weights = descend(weights, parts, rate);
  }
  return weights;
}

void kill_first_worker(const rfaas::Lease& lease) {
  try {
    lease.function<decltype(die)>("die").with({.worker = 0})();
  } catch (const rfaas::Error&) {
    return;
  }
  throw std::runtime_error("the worker has survived");
}

Weights train(const rfaas::Lease& lease, const std::vector<rfaas::Ref<Shard>>& shards,
              std::size_t rounds, double rate, bool kills) {
  const auto gradient = lease.function<decltype(::gradient)>("gradient");
  const auto descend = lease.function<decltype(::descend)>("descend").with({.retries = 1});
  rfaas::Ref<Weights> weights = lease.put(Weights(features));
  std::vector<rfaas::Ref<Weights>> parts(shards.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (unsigned i = 0; i < shards.size(); ++i) {
      parts[i] = gradient.with({.worker = i, .retries = 1}).submit(shards[i], weights);
    }
    if (kills && round == rounds / 2) {
      rfaas::wait_all(parts);
      kill_first_worker(lease);
    }
    weights = descend.submit(weights, parts, rate);
  }
  return weights.get();
}

int run(const example::Flags& flags) {
  const std::size_t rows = flags.number("rows", 1, 100'000'000);
  const std::size_t rounds = flags.number("rounds", 1, 1000);
  const double rate = 1 / static_cast<double>(rows);
  const std::vector<Shard> shards = random_shards(flags.cores(), rows);
  const rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                                   .cores = flags.cores(),
                                                   .transport = flags.transport(),
                                                   .hot_timeout = example::hot_timeout,
                                                   .process_per_worker = true});
  std::vector<rfaas::Ref<Shard>> held;
  for (const Shard& shard : shards) held.push_back(lease.put(shard));

  Weights local;
  Weights offloaded;
  Weights despite_kill;
  const example::Comparison times = example::compare(
      flags.number("repetitions", 1, 1000), [&] { local = train_here(shards, rounds, rate); },
      [&] { offloaded = train(lease, held, rounds, rate, false); });
  // Another node's maths library may round differently.
  example::check_against_local(std::ranges::equal(
      offloaded, local, [](double left, double right) { return std::abs(left - right) < 1e-9; }));
  const double with_kill_ms =
      example::milliseconds_of([&] { despite_kill = train(lease, held, rounds, rate, true); });
  if (despite_kill != offloaded) throw std::runtime_error("the kill has changed the weights");

  example::report(flags, {{"rows", rows},
                          {"smallest_weight", std::ranges::min(offloaded)},
                          {"largest_weight", std::ranges::max(offloaded)},
                          {"transport", to_string(lease.transport())},
                          {"cores", std::size_t{lease.cores()}},
                          {"one_local_core_ms", times.local_ms},
                          {"offloaded_ms", times.offloaded_ms},
                          {"with_kill_ms", with_kill_ms}});
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Trains a logistic regression on leased workers, and again while one of them is killed.",
      {{"rows", "N", "Examples to learn from, of 32 features each", "100000"},
       {"rounds", "N", "Steps of gradient descent", "100"},
       {"cores", "N", "Workers, each with a shard", example::cores_here()},
       {"repetitions", "N", "Timed runs of each, after the first", "5"}}};
  return example::run(argc, argv, usage, run);
}
