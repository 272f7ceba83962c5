#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

/// How a picture becomes a model's input. Each value, from 0 to 255, has its channel's mean taken
/// off and is divided by its deviation.
struct Recipe {
  std::size_t channels;  ///< 3, or 1 for grey.
  std::size_t height;
  std::size_t width;
  std::array<float, 3> mean;
  std::array<float, 3> deviation;
  bool channels_last;
  bool blue_first;
};

/// The largest of the model's outputs.
struct Guess {
  std::size_t label;
  double score;
};

/// Each worker has one, which lasts from call to call.
struct Model {
  Recipe recipe{};
  std::function<std::vector<float>(std::span<float>)> forward;
};

/// `file` is an ONNX model.
void load(Model& model, const Recipe& recipe, std::string_view file);

/// `file` is JPEG or PNG.
std::size_t classify(Model& model, std::span<const char> file, std::span<Guess> guess);
