// Writes the few Protocol Buffers messages that a small model needs. The numbers are onnx.proto's.

#include "tests/examples/onnx.hpp"

namespace rfaas::test {
namespace {

constexpr std::size_t float_type = 1;

std::string varint(std::size_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(std::size_t number, std::size_t value) {
  return varint(number << 3) + varint(value);
}

std::string field(std::size_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string value_info(const std::string& name, const std::vector<std::size_t>& shape) {
  std::string dimensions;
  for (const std::size_t size : shape) dimensions += field(1, field(1, size));
  return field(1, name) + field(2, field(1, field(1, float_type) + field(2, dimensions)));
}

std::string node(const std::string& operation, const std::vector<std::string>& inputs,
                 const std::string& output) {
  std::string message;
  for (const std::string& input : inputs) message += field(1, input);
  return message + field(2, output) + field(4, operation);
}

}  // namespace

std::string dense_model(const std::array<std::size_t, 3>& shape,
                        const std::vector<std::vector<float>>& weights) {
  std::string transposed;
  for (std::size_t i = 0; i < weights[0].size(); ++i) {
    for (const std::vector<float>& row : weights) {
      transposed.append(reinterpret_cast<const char*>(&row[i]), sizeof(float));
    }
  }
  const std::string matrix = field(1, weights[0].size()) + field(1, weights.size()) +
                             field(2, float_type) + field(8, "weights") + field(9, transposed);
  const std::string graph = field(1, node("Flatten", {"picture"}, "values")) +
                            field(1, node("MatMul", {"values", "weights"}, "scores")) +
                            field(2, "dense") + field(5, matrix) +
                            field(11, value_info("picture", {1, shape[0], shape[1], shape[2]})) +
                            field(12, value_info("scores", {1, weights.size()}));
  const std::size_t format_version = 7;
  const std::size_t operator_set = 13;
  return field(1, format_version) + field(7, graph) + field(8, field(2, operator_set));
}

}  // namespace rfaas::test
