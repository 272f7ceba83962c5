#include "picture.hpp"

#include <algorithm>

namespace pictures {
namespace {

/// Colours count by their opacity, so that those of invisible pixels do not show.
Pixel mean(const Picture& picture, std::size_t left, std::size_t right, std::size_t top,
           std::size_t bottom) {
  std::array<std::size_t, 3> colour{};
  std::size_t opacity = 0;
  for (std::size_t y = top; y < bottom; ++y) {
    for (std::size_t x = left; x < right; ++x) {
      const Pixel& pixel = picture.pixels[y * picture.width + x];
      for (std::size_t i = 0; i < 3; ++i) colour[i] += std::size_t{pixel[i]} * pixel[3];
      opacity += pixel[3];
    }
  }
  if (opacity == 0) return {};
  const auto divide = [](std::size_t sum, std::size_t count) {
    return static_cast<std::uint8_t>((sum + count / 2) / count);
  };
  return {divide(colour[0], opacity), divide(colour[1], opacity), divide(colour[2], opacity),
          divide(opacity, (right - left) * (bottom - top))};
}

}  // namespace

Picture resized(const Picture& picture, std::size_t width, std::size_t height) {
  Picture result{picture.format, width, height};
  for (std::size_t y = 0; y < height; ++y) {
    const std::size_t top = y * picture.height / height;
    const std::size_t bottom = std::max(top + 1, (y + 1) * picture.height / height);
    for (std::size_t x = 0; x < width; ++x) {
      const std::size_t left = x * picture.width / width;
      const std::size_t right = std::max(left + 1, (x + 1) * picture.width / width);
      result.pixels[y * width + x] = mean(picture, left, right, top, bottom);
    }
  }
  return result;
}

Picture upright(Picture picture, unsigned orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  const bool transpose = orientation >= 5;
  const bool mirror = orientation % 4 >= 2;
  const bool flip = orientation % 4 == 3 || orientation % 4 == 0;
  Picture result{picture.format, transpose ? picture.height : picture.width,
                 transpose ? picture.width : picture.height};
  for (std::size_t y = 0; y < result.height; ++y) {
    const std::size_t row = flip ? result.height - 1 - y : y;
    for (std::size_t x = 0; x < result.width; ++x) {
      const std::size_t column = mirror ? result.width - 1 - x : x;
      result.pixels[y * result.width + x] =
          picture.pixels[transpose ? column * picture.width + row : row * picture.width + column];
    }
  }
  return result;
}

}  // namespace pictures
