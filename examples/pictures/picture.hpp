#pragma once

// JPEG and PNG files, for the thumbnailer and the classifier. Nothing here is about rFaaS.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace pictures {

enum class Format : std::uint8_t { Jpeg, Png };

/// Red, green, blue and opacity.
using Pixel = std::array<std::uint8_t, 4>;

struct Picture {
  Format format;
  std::size_t width;
  std::size_t height;
  std::vector<Pixel> pixels = std::vector<Pixel>(width * height);  ///< Row by row, from the top.
};

/// Turns a photograph as its Exif data asks. Throws std::runtime_error for anything but a sound
/// JPEG or PNG file of at most 250 million pixels.
Picture decode(std::span<const char> file);

std::string encode(const Picture& picture);

/// Each new pixel is the mean of those that it covers.
Picture resized(const Picture& picture, std::size_t width, std::size_t height);

/// `orientation` is as in Exif, from 1 to 8.
Picture upright(Picture picture, unsigned orientation);

}  // namespace pictures
