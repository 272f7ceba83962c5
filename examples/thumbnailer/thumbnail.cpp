#include "thumbnail.hpp"

#include <algorithm>

#include <rfaas/function.hpp>

#include "pictures/picture.hpp"

std::string thumbnail(std::string_view file, std::size_t side) {
  const pictures::Picture picture = pictures::decode(file);
  const std::size_t longer = std::max<std::size_t>({picture.width, picture.height, side});
  const auto shrunk = [&](std::size_t length) {
    return std::max<std::size_t>((length * side + longer / 2) / longer, 1);
  };
  return encode(resized(picture, shrunk(picture.width), shrunk(picture.height)));
}
RFAAS_EXPORT(thumbnail);
