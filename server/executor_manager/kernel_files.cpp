#include "server/executor_manager/kernel_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::node {

std::string read_text(const std::filesystem::path& file) {
  const rdmalib::Descriptor in(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer{};
  while (in) {
    const ssize_t size = ::read(in.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return text;
}

bool write_text(const std::filesystem::path& file, std::string_view text) {
  const rdmalib::Descriptor out(::open(file.c_str(), O_WRONLY | O_CLOEXEC));
  return out && ::write(out.get(), text.data(), text.size()) == std::ssize(text);
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

std::string_view line_after(std::string_view text, std::string_view label) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.starts_with(label)) return line.substr(label.size());
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return {};
}

std::uint64_t number_after(std::string_view text, std::string_view label) {
  return leading_number(line_after(text, label)).value_or(0);
}

}  // namespace rfaas::node
