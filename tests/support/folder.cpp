#include "tests/support/folder.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "rfaas-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) rdmalib::throw_errno("make a temporary folder");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view content) const {
  std::string file = *this / name;
  if (!(std::ofstream(file, std::ios::binary) << content << std::flush)) {
    rdmalib::throw_errno("write " + file);
  }
  return file;
}

std::string read_file(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

std::string program(std::string_view name) {
  return fmt::format("{}/bin/{}", RFAAS_BUILD_DIR, name);
}

std::string library(std::string_view name) {
  return fmt::format("{}/{}/lib{}.so", RFAAS_BUILD_DIR,
                     name == "functions" ? "examples" : "tests/libraries", name);
}

}  // namespace rfaas::test
