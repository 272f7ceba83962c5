#pragma once

#include <array>
#include <string>
#include <vector>

namespace rfaas::test {

/// An ONNX file of one dense layer. It takes one picture of this shape, and has a score for each of
/// `weights`: the sum of that row's products with the picture's values.
std::string dense_model(const std::array<std::size_t, 3>& shape,
                        const std::vector<std::vector<float>>& weights);

}  // namespace rfaas::test
