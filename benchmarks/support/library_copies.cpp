#include "benchmarks/support/library_copies.hpp"

#include <array>
#include <cstdlib>
#include <fstream>

#include "base/os/descriptor.hpp"

namespace rfaas::bench {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "rfaas-copies-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) base::throw_errno("make " + name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path LibraryCopies::next() {
  const auto path = [this] { return folder_.path() / (std::to_string(made_) + ".so"); };
  std::filesystem::remove(path());
  ++made_;

  std::ifstream original(library_, std::ios::binary);
  if (!original) base::throw_errno("read " + library_.string());
  std::array<char, 16> mark{};
  base::fill_random(std::as_writable_bytes(std::span(mark)));
  std::ofstream copy(path(), std::ios::binary);
  copy << original.rdbuf();
  if (!copy.write(mark.data(), mark.size()).flush()) {
    base::throw_errno("copy " + library_.string() + " into " + folder_.path().string());
  }
  return path();
}

}  // namespace rfaas::bench
