#include "descent.hpp"

#include <cmath>
#include <csignal>
#include <numeric>

#include <rfaas/function.hpp>

Weights gradient(std::span<const double> shard, std::span<const double> weights) {
  Weights sum(weights.size());
  for (; shard.size() > weights.size(); shard = shard.subspan(weights.size() + 1)) {
    const double score = std::transform_reduce(weights.begin(), weights.end(), shard.begin(), 0.0);
    const double error = 1 / (1 + std::exp(-score)) - shard[weights.size()];
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += error * shard[i];
  }
  return sum;
}
RFAAS_EXPORT(gradient);

Weights descend(Weights weights, const std::vector<Weights>& gradients, double rate) {
  for (const Weights& part : gradients) {
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= rate * part.at(i);
  }
  return weights;
}
RFAAS_EXPORT(descend);

void die() { static_cast<void>(std::raise(SIGKILL)); }
RFAAS_EXPORT(die);
