#pragma once

#include <filesystem>

namespace rfaas::bench {

/// Copies of a library in a temporary folder. Each ends in random bytes of its own, which the
/// loader ignores but which keep any cache from knowing it.
class LibraryCopies {
 public:
  explicit LibraryCopies(std::filesystem::path library);
  LibraryCopies(const LibraryCopies&) = delete;
  LibraryCopies& operator=(const LibraryCopies&) = delete;
  ~LibraryCopies();

  /// Makes a new copy, and removes the one before.
  std::filesystem::path next();

 private:
  std::filesystem::path library_;
  std::filesystem::path folder_;
  std::size_t made_ = 0;
};

}  // namespace rfaas::bench
