#pragma once

#include <span>
#include <vector>

using Weights = std::vector<double>;

/// The gradient of the logistic loss, summed over a shard. Each of its rows has a feature for each
/// weight, and then its label, 0 or 1.
Weights gradient(std::span<const double> shard, std::span<const double> weights);

/// One step against the sum of the gradients.
Weights descend(Weights weights, const std::vector<Weights>& gradients, double rate);

/// Kills the worker's process.
void die();
