#pragma once

#include "server/executor_manager/files/share_files.hpp"

namespace rfaas::node {

/// Gives one executor its share's files, as links to the cache's. It works in steps, so that the
/// manager's other clients do not wait for a large application.
class Installer {
 public:
  enum class Progress : std::uint8_t { Unfinished, Done, FilesLost };

  /// `folder` has the two folders of an application, and nothing else.
  Installer(ShareFiles& files, std::string library, std::filesystem::path folder);

  /// Throws std::system_error.
  Progress step();

 private:
  bool install(const wire::FileEntry& entry);

  ShareFiles& files_;
  std::string library_;
  std::filesystem::path folder_;
  FileList::Entries::const_iterator next_;
  std::vector<std::filesystem::path> writable_;  // The folders of data, until they are full.
};

}  // namespace rfaas::node
