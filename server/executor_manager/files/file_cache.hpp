#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "base/os/descriptor.hpp"
#include "common/wire/application_messages.hpp"

namespace rfaas::node {

/// The tenant's digest is not verified, so no other tenant gets the file.
struct FileKey {
  std::string tenant;
  wire::Digest digest{};
  std::uint64_t size = 0;
  bool is_program = false;

  auto operator<=>(const FileKey&) const = default;
};

/// A read-only file in the cache's folder, which is removed with this. Throws std::system_error.
class StoredFile {
 public:
  StoredFile(FileKey key, std::filesystem::path path);
  StoredFile(const StoredFile&) = delete;
  StoredFile& operator=(const StoredFile&) = delete;
  ~StoredFile();

  /// The next bytes, of those that it `lacks`.
  void append(base::Bytes bytes);
  [[nodiscard]] std::uint64_t lacks() const { return key_.size - received_; }

  /// False if it is not whole, if it has been cleaned away, or if a function that runs as root has
  /// written to it.
  [[nodiscard]] bool is_intact() const;

  [[nodiscard]] const FileKey& key() const { return key_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  FileKey key_;
  std::filesystem::path path_;
  base::Descriptor file_;  // Until it is whole.
  std::uint64_t received_ = 0;
};

/// Keeps the files that were used last. One that a share holds outlives its eviction.
class FileCache {
 public:
  using File = std::shared_ptr<const StoredFile>;

  /// `on_change` runs when `libraries` has changed.
  FileCache(std::uint64_t max_bytes, std::function<void()> on_change);
  FileCache(const FileCache&) = delete;
  FileCache& operator=(const FileCache&) = delete;
  ~FileCache();

  /// Null unless it is there, and intact.
  File find(const FileKey& key);

  /// An empty file for that content, which is not in the cache yet. Throws.
  std::shared_ptr<StoredFile> create(FileKey key);

  /// Or notes that it has been used.
  void insert(const File& file);
  void note_library(const FileKey& key);

  /// The libraries that it holds of those used last, the latest first.
  [[nodiscard]] const std::vector<FileKey>& libraries() const { return libraries_; }

  /// That of its folder, which lies in the temporary one.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Removes the folders of managers that were killed.
  static void remove_abandoned();

 private:
  void make_folder();
  void erase(std::list<File>::iterator place);

  std::uint64_t max_bytes_;
  std::function<void()> on_change_;
  std::string name_;
  std::filesystem::path folder_;
  base::Descriptor lock_;  // On the folder, for as long as this process lives.
  std::uint64_t created_ = 0;
  std::uint64_t bytes_ = 0;
  std::list<File> newest_first_;
  std::map<FileKey, std::list<File>::iterator> places_;
  std::vector<FileKey> libraries_;
};

}  // namespace rfaas::node
