#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Turns a JPEG or PNG file into one of the same kind, with at most `side` pixels on its longer
/// side.
std::string thumbnail(std::string_view file, std::size_t side);
