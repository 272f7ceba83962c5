#include "model.hpp"

#include <algorithm>
#include <stdexcept>

#include <opencv2/core/utils/logger.hpp>
#include <opencv2/dnn.hpp>
#include <rfaas/function.hpp>

#include "pictures/picture.hpp"

namespace {

std::vector<float> tensor_of(const pictures::Picture& picture, const Recipe& recipe) {
  const std::vector<pictures::Pixel> pixels = resized(picture, recipe.width, recipe.height).pixels;
  std::vector<float> tensor(pixels.size() * recipe.channels);
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    const auto colour = [&](std::size_t c) { return static_cast<float>(pixels[i][c]); };
    for (std::size_t c = 0; c < recipe.channels; ++c) {
      const float value = recipe.channels == 1
                              ? 0.299F * colour(0) + 0.587F * colour(1) + 0.114F * colour(2)
                              : colour(recipe.blue_first ? 2 - c : c);
      tensor[recipe.channels_last ? i * recipe.channels + c : c * pixels.size() + i] =
          (value - recipe.mean[c]) / recipe.deviation[c];
    }
  }
  return tensor;
}

std::vector<int> shape_of(const Recipe& recipe) {
  std::vector shape{1, static_cast<int>(recipe.height), static_cast<int>(recipe.width)};
  shape.insert(shape.begin() + (recipe.channels_last ? 3 : 1), static_cast<int>(recipe.channels));
  return shape;
}

}  // namespace

void load(Model& model, const Recipe& recipe, std::string_view file) {
  if (file.empty()) throw std::runtime_error("the model is empty");
  cv::setNumThreads(0);  // A worker has one core.
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  std::string failure = "OpenCV cannot load the model: ";
  try {
    cv::dnn::Net net = cv::dnn::readNetFromONNX(file.data(), file.size());
    const auto forward = [net, shape = shape_of(recipe)](std::span<float> tensor) mutable {
      net.setInput(cv::Mat(shape, CV_32F, tensor.data()));
      const cv::Mat scores = net.forward();
      return std::vector<float>(scores.begin<float>(), scores.end<float>());
    };
    model = {recipe, forward};

    failure = "the model does not run on an input of this --shape: ";
    std::vector<float> zeros(recipe.channels * recipe.height * recipe.width);
    if (model.forward(zeros).empty()) throw std::runtime_error("the model has no output");
  } catch (const cv::Exception& error) {
    throw std::runtime_error(failure + error.err);
  }
}
RFAAS_EXPORT(load);

std::size_t classify(Model& model, std::span<const char> file, std::span<Guess> guess) {
  if (!model.forward) throw std::runtime_error("no model is loaded");
  std::vector<float> tensor = tensor_of(pictures::decode(file), model.recipe);
  const std::vector<float> scores = model.forward(tensor);
  const auto best = std::ranges::max_element(scores);
  if (!guess.empty()) guess[0] = {static_cast<std::size_t>(best - scores.begin()), *best};
  return 1;
}
RFAAS_EXPORT(classify);
