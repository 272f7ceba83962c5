#pragma once

#include <filesystem>

namespace rfaas::bench {

/// A new temporary folder, removed with all that is in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Copies of a library that no cache has seen: each has some random bytes at its end.
class LibraryCopies {
 public:
  explicit LibraryCopies(std::filesystem::path library) : library_(std::move(library)) {}

  /// Removes the one before.
  std::filesystem::path next();

 private:
  std::filesystem::path library_;
  ScratchFolder folder_;
  std::size_t made_ = 0;
};

}  // namespace rfaas::bench
