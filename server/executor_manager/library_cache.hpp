#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "common/control/digest.hpp"
#include "rdmalib/os/descriptor.hpp"

namespace rfaas::node {

struct LibraryKey {
  std::string tenant;
  wire::Digest digest{};

  bool operator==(const LibraryKey&) const = default;
};

/// A file in memory, sealed against any change, whose content has that digest.
struct Library {
  LibraryKey key;
  std::uint64_t size = 0;
  rdmalib::Descriptor file;
};

/// Collects a library's pieces. Throws Error, after which it is of no more use.
class LibraryUpload {
 public:
  LibraryUpload(LibraryKey key, std::uint64_t size);

  /// Null until the last piece.
  std::shared_ptr<const Library> add(rdmalib::Bytes piece);

 private:
  Library library_;
  std::uint64_t received_ = 0;
  control::Sha256 hash_;
};

/// Keeps the libraries that were used last. One that a share holds outlives its eviction.
class LibraryCache {
 public:
  /// Each takes a descriptor.
  static constexpr std::size_t max_entries = 256;

  LibraryCache(std::uint64_t max_bytes, std::function<void()> on_change)
      : max_bytes_(max_bytes), on_change_(std::move(on_change)) {}

  /// Null if it is not there.
  std::shared_ptr<const Library> find(const LibraryKey& key);
  void insert(const std::shared_ptr<const Library>& library);
  [[nodiscard]] std::vector<LibraryKey> keys() const;

 private:
  std::uint64_t max_bytes_;
  std::function<void()> on_change_;
  std::uint64_t bytes_ = 0;
  std::list<std::shared_ptr<const Library>> newest_first_;
};

}  // namespace rfaas::node
