#include "common/settings/source_text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void refuse_text(const std::string& problem) {
  throw Error(ErrorCode::InvalidSettings, problem);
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
  try {
    std::string bytes = base::read_all(in.get(), "read it", max_file_size);
    if (bytes.size() <= max_file_size) return bytes;
  } catch (const std::system_error& error) {
    refuse_text(error.what());
  }
  refuse_text(fmt::format("it is larger than the limit of {}", base::format_size(max_file_size)));
}

std::string to_utf8(std::string_view bytes) {
  // The stream goes by the first two characters, which it expects to be ASCII. That leaves UTF-16
  // with no mark that starts with a comment such as "#€", for which it takes the second argument.
  const auto otherwise = bytes.starts_with("#\0"sv)   ? rapidjson::kUTF16LE
                         : bytes.starts_with("\0#"sv) ? rapidjson::kUTF16BE
                                                      : rapidjson::kUTF8;
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(memory, otherwise);
  rapidjson::StringBuffer out;
  while (in.Peek() != 0) {
    if (in.GetType() == rapidjson::kUTF8) {
      out.Put(static_cast<char>(in.Take()));  // Unchecked, since a comment may be in Latin-1.
    } else if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(
                   in, out)) {
      refuse_text("it is not text in UTF-8, UTF-16 or UTF-32; save it as UTF-8");
    }
  }
  if (in.Tell() < bytes.size()) refuse_text("it has a zero byte, so it is not a text file");
  return {out.GetString(), out.GetSize()};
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
