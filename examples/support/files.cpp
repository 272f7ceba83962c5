#include "support/files.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <system_error>

namespace example {

std::string read_file(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  std::string content;
  std::array<char, 65536> block{};
  while (in.read(block.data(), block.size()).gcount() > 0) {
    content.append(block.data(), static_cast<std::size_t>(in.gcount()));
  }
  if (const int cause = errno; !in.eof()) {
    throw std::system_error(cause, std::generic_category(), "cannot read " + file.string());
  }
  return content;
}

std::string try_to_read(const std::filesystem::path& file, std::string& failure) {
  try {
    return read_file(file);
  } catch (const std::system_error& error) {
    failure = error.code().message();
    return {};
  }
}

void write_file(const std::filesystem::path& file, std::span<const char> content) {
  static std::atomic<unsigned> drafts = 0;  // Several threads may write to one folder.
  const auto draft =
      file.parent_path() / (".draft-" + std::to_string(getpid()) + "-" + std::to_string(++drafts));
  std::ofstream out(draft, std::ios::binary);
  out.write(content.data(), std::ssize(content));
  out.close();
  if (!out || std::rename(draft.c_str(), file.c_str()) != 0) {
    const int cause = errno;
    unlink(draft.c_str());
    throw std::system_error(cause, std::generic_category(), "cannot write " + file.string());
  }
}

}  // namespace example
