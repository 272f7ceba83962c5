#include "common/settings/source_text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void refuse_text(const std::string& problem) {
  throw Error(ErrorCode::InvalidSettings, problem);
}

struct Encoding {
  std::size_t width;
  bool big_endian;
};

/// Without a mark, the zero bytes of the first character tell, since that is always ASCII.
Encoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return {4, false};
  if (bytes.starts_with("\0\0"sv)) return {4, true};
  if (bytes.starts_with("\xFF\xFE"sv)) return {2, false};
  if (bytes.starts_with("\xFE\xFF"sv) || bytes.starts_with('\0')) return {2, true};
  if (bytes.size() < 2 || bytes[1] != '\0') return {1, false};
  return {bytes.substr(1).starts_with("\0\0\0"sv) ? 4U : 2U, false};
}

std::uint32_t take_unit(std::string_view& bytes, Encoding encoding) {
  if (bytes.size() < encoding.width)
    refuse_text("it ends in the middle of a character; save it as UTF-8");
  std::uint32_t unit = 0;
  for (std::size_t i = 0; i < encoding.width; ++i) {
    const char byte = bytes[encoding.big_endian ? i : encoding.width - 1 - i];
    unit = (unit << 8U) | static_cast<unsigned char>(byte);
  }
  bytes.remove_prefix(encoding.width);
  return unit;
}

std::uint32_t take_character(std::string_view& bytes, Encoding encoding) {
  std::uint32_t code = take_unit(bytes, encoding);
  if (encoding.width == 2 && code >= 0xD800 && code < 0xDC00) {
    const std::uint32_t low = take_unit(bytes, encoding);
    if (low >= 0xDC00 && low < 0xE000) code = 0x10000 + ((code - 0xD800) << 10U) + (low - 0xDC00);
  }
  if ((code >= 0xD800 && code < 0xE000) || code > 0x10FFFF) {
    refuse_text("it is not text in UTF-8, UTF-16 or UTF-32; save it as UTF-8");
  }
  return code;
}

void append_utf8(std::string& text, std::uint32_t code) {
  constexpr std::array<std::uint32_t, 3> limits{0x80, 0x800, 0x10000};
  constexpr std::array<std::uint32_t, 4> leads{0x00, 0xC0, 0xE0, 0xF0};
  auto following = static_cast<unsigned>(std::ranges::upper_bound(limits, code) - limits.begin());
  text += static_cast<char>(leads.at(following) | (code >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3FU));
}

std::size_t end_of_string(std::string_view text, std::size_t quote) {
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2U : 1U;
  return at + 1;
}

/// Just past the comment that starts at `at`, or `at` if none does.
std::size_t end_of_comment(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("//") || rest.starts_with('#')) {
    return std::min(text.find_first_of("\r\n", at), text.size());
  }
  if (!rest.starts_with("/*")) return at;
  const std::size_t close = text.find("*/", at + 2);
  if (close == std::string_view::npos) {
    refuse_text(fmt::format("the comment that starts on line {} never ends; close it with */",
                            std::ranges::count(text.substr(0, at), '\n') + 1));
  }
  return close + 2;
}

}  // namespace

std::string read_source(const std::filesystem::path& file) {
  const base::Descriptor in(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!in) refuse_text("cannot open it: " + base::errno_text(errno));
  std::string bytes;
  std::array<char, 16'384> piece{};
  while (bytes.size() <= max_file_size) {
    const ssize_t count = ::read(in.get(), piece.data(), piece.size());
    if (count == 0) return bytes;
    if (count > 0) {
      bytes.append(piece.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      refuse_text("cannot read it: " + base::errno_text(errno));
    }
  }
  refuse_text(
      fmt::format("it is larger than the limit of {}", base::format_size(max_file_size)));
}

std::string to_utf8(std::string_view bytes) {
  const Encoding encoding = encoding_of(bytes);
  std::string text;
  if (encoding.width == 1) {
    text = bytes;
  } else {
    while (!bytes.empty()) append_utf8(text, take_character(bytes, encoding));
  }
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  if (text.starts_with(mark)) text.erase(0, mark.size());
  // The parser would take it for the end, and ignore the rest.
  if (text.find('\0') != std::string::npos)
    refuse_text("it has a zero byte, so it is not a text file");
  return text;
}

void blank_extensions(std::string& text) {
  char previous = '[';
  char* comma = nullptr;  // The last token, if that was a comma after a value.
  for (std::size_t at = 0; at < text.size();) {
    for (const std::size_t end = end_of_comment(text, at); at < end; ++at) {
      if (text[at] != '\n') text[at] = ' ';
    }
    if (at == text.size() || end_of_comment(text, at) != at) continue;
    const char letter = text[at];
    if (" \t\r\n"sv.find(letter) == std::string_view::npos) {
      if (comma != nullptr && (letter == '}' || letter == ']')) *comma = ' ';
      const bool after_value = "[{,:"sv.find(previous) == std::string_view::npos;
      comma = letter == ',' && after_value ? &text[at] : nullptr;
      previous = letter;
    }
    at = letter == '"' ? end_of_string(text, at) : at + 1;
  }
}

}  // namespace rfaas::settings
