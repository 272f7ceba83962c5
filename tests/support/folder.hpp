#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace rfaas::test {

/// A new empty folder, removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ / name; }

  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// Empty if there is no such file.
std::string read_file(const std::filesystem::path& file);

/// The path of a file in the build folder, and of one in the checkout.
std::string built_file(std::string_view relative);
std::string source_file(std::string_view relative);

/// The path of one of the project's programs.
std::string program(std::string_view name);

/// The path of libNAME.so: "functions" for the samples, or one of tests/support/libraries.
std::string library(std::string_view name);

}  // namespace rfaas::test
