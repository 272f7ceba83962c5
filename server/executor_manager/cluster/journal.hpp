#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "base/os/descriptor.hpp"
#include "common/wire/cluster_messages.hpp"

namespace rfaas::cluster {

/// An append-only file of share records, locked for as long as its writer lives. After a line that
/// names the format, each entry is a 32-bit size, the first 4 bytes of the record's SHA-256, and
/// the record. Failures throw std::system_error.
class Journal {
 public:
  /// A new file in `folder`.
  explicit Journal(const std::filesystem::path& folder);

  void append(const wire::ShareRecord& record);

  /// What was appended outlives this process in any case. This makes it outlive the machine too.
  void sync();
  void discard();

  [[nodiscard]] std::size_t entries() const { return entries_; }

  /// The entries in what follows the first line, up to the first damaged one.
  static std::vector<wire::ShareRecord> parse(base::Bytes bytes);

  /// Gives `take` the entries of each journal whose writer is gone, and then deletes that file.
  /// One in another format is left alone.
  static void adopt_orphans(const std::filesystem::path& folder,
                            const std::function<void(std::span<const wire::ShareRecord>)>& take);

 private:
  void write(base::Bytes bytes);

  std::filesystem::path path_;
  base::Descriptor file_;
  std::size_t entries_ = 0;
};

}  // namespace rfaas::cluster
