#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "base/os/descriptor.hpp"

namespace base {

std::size_t page_size();

/// Owns mapped pages. Sizes are rounded up to whole pages. Making one throws OutOfMemory if the
/// kernel has no room, and std::system_error for any other failure.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  /// Private zero pages, none of which exists until it is touched.
  static Mapping anonymous(std::size_t size);

  /// The first `size` bytes of a file, shared. `protection` is mmap's.
  static Mapping shared(int file, std::size_t size, int protection);

  /// The same for a file that may be sealed against writing, which older kernels do not share.
  static Mapping read_only(int file, std::size_t size);

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] MutableBytes bytes() const { return bytes_; }

 private:
  Mapping(int file, std::size_t size, int protection, int flags);

  MutableBytes bytes_;
};

/// The content of a file, for as long as this lives. Throws std::system_error.
class FileView {
 public:
  explicit FileView(const std::string& path);
  explicit FileView(int file, const std::string& path);

  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  std::vector<std::byte> copy_;  // Of a small file, which costs less than mapping it.
  Mapping mapping_;
  Bytes bytes_;
};

/// A file in memory whose size is sealed, so that nobody who holds it can make a mapping of it
/// fault by shrinking it. More seals may be added.
Descriptor sealed_memory_file(const char* name, std::size_t size);

/// The size of a file that came from a peer, or 0 unless it is sealed against shrinking.
std::size_t sealed_size(int file);

}  // namespace base
