#include "tests/support/folder.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/os/descriptor.hpp"
#include "base/os/installation.hpp"

namespace rfaas::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "rfaas-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) base::throw_errno("make a temporary folder");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view content) const {
  std::string file = *this / name;
  if (!(std::ofstream(file, std::ios::binary) << content << std::flush)) {
    base::throw_errno("write " + file);
  }
  return file;
}

std::string read_file(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

std::string built_file(std::string_view relative) { return base::installation_root() / relative; }

std::string source_file(std::string_view relative) {
  return std::filesystem::path(read_file(built_file("tests/source-folder"))) / relative;
}

std::string program(std::string_view name) { return built_file(fmt::format("bin/{}", name)); }

std::string library(std::string_view name) {
  return built_file(
      fmt::format("{}/lib{}.so", name == "functions" ? "examples" : "tests/libraries", name));
}

}  // namespace rfaas::test
