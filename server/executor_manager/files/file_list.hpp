#pragma once

#include <map>
#include <span>
#include <string>

#include "common/wire/application_messages.hpp"

namespace rfaas::node {

/// The names, kinds and sizes of a share's files. It holds only what can be made in an empty folder
/// without touching anything outside it.
class FileList {
 public:
  using Entries = std::map<std::string, wire::FileEntry, std::less<>>;

  /// Throws Error with InvalidArgument unless `add` may follow. A file comes after its folder, and
  /// may have been listed before if it is the same.
  void check(std::span<const wire::FileEntry> files) const;
  void add(std::span<const wire::FileEntry> files);

  /// A folder comes before what is in it.
  [[nodiscard]] const Entries& entries() const { return entries_; }

 private:
  Entries entries_;
  std::uint64_t bytes_ = 0;
};

}  // namespace rfaas::node
