#include "thumbnail.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <rfaas/function.hpp>

#include "pictures/picture.hpp"

std::size_t thumbnail(std::span<const char> in, std::span<char> out) {
  Side side = 0;
  if (in.size() < sizeof side) throw std::runtime_error("the input lacks the thumbnail's size");
  std::memcpy(&side, in.data(), sizeof side);
  const pictures::Picture picture = pictures::decode(in.subspan(sizeof side));

  const std::size_t longer = std::max<std::size_t>({picture.width, picture.height, side});
  const auto shrunk = [&](std::size_t length) {
    return std::max<std::size_t>((length * side + longer / 2) / longer, 1);
  };
  const std::string file = encode(resized(picture, shrunk(picture.width), shrunk(picture.height)));
  if (file.size() <= out.size()) std::ranges::copy(file, out.begin());
  return file.size();
}
RFAAS_EXPORT(thumbnail);
