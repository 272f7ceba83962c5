#pragma once

#include <deque>

#include "server/executor_manager/files/file_cache.hpp"
#include "server/executor_manager/files/file_list.hpp"

namespace rfaas::node {

/// A share's files, from the client's list until each has its content. They enter the cache only
/// when an executor gets them, so a set that is refused halfway leaves nothing. Refusals throw.
class ShareFiles {
 public:
  ShareFiles(FileCache& cache, std::string tenant) : cache_(cache), tenant_(std::move(tenant)) {}

  wire::MissingFiles list(const wire::ListFiles& request);
  void receive(base::Bytes bytes);

  /// Throws unless every file has arrived, and the library is one of them.
  void require_complete(const std::string& library) const;

  [[nodiscard]] const FileList::Entries& entries() const { return list_.entries(); }

  /// The content of an entry that is no folder, which goes into the cache. Null unless it is
  /// intact.
  FileCache::File use(const wire::FileEntry& entry, bool is_library);

 private:
  [[nodiscard]] FileKey key_of(const wire::FileEntry& entry) const;
  void store(base::Bytes bytes);

  FileCache& cache_;
  std::string tenant_;
  FileList list_;
  std::map<FileKey, FileCache::File> contents_;  // Null while one is awaited.
  std::deque<FileKey> awaited_;
  std::shared_ptr<StoredFile> arriving_;  // The first of those.
  std::optional<Error> failure_;
};

}  // namespace rfaas::node
