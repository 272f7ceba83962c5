#pragma once

#include <map>

#include "common/wire/records.hpp"

/// What travels with a lease: its library, the dependencies that a node lacks, and data.
///
/// A client lists files, and then sends the bytes of those that the node does not have. They belong
/// to its share, and each executor gets them in a folder of its own: the libraries under `lib`, and
/// the data under `files`.
namespace rfaas::wire {

inline constexpr std::size_t max_files = 50'000;  ///< Folders count too.
inline constexpr std::uint64_t max_application_size = std::uint64_t{4} << 30;
inline constexpr std::size_t max_path_size = 1024;
inline constexpr std::size_t max_path_depth = 64;
inline constexpr std::size_t max_dependencies = 1024;

/// Of the variables and the wrapper's words together.
inline constexpr std::size_t max_environment_size = std::size_t{512} << 10;

/// The most files that one message lists or completes, so that none holds the manager up.
inline constexpr std::size_t files_per_message = 1024;

inline constexpr std::string_view libraries_folder = "lib";
inline constexpr std::string_view data_folder = "files";

enum class FileKind : std::uint8_t { Folder = 0, Data = 1, Program = 2 };

struct FileEntry {
  std::string path{};  ///< Relative, and under one of the two folders.
  FileKind kind = FileKind::Data;
  std::uint64_t size = 0;
  Digest digest{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.path, self.kind, self.size, self.digest);
  }
};

struct MissingFiles {
  static constexpr MessageType type{120};
  std::vector<std::uint32_t> places{};  ///< In the list, rising. Each content is asked for once.
  static auto fields(auto& self, auto&& visit) { return visit(self.places); }
};

/// Adds files to a share, or lists them again. A list that is refused changes nothing.
struct ListFiles {
  static constexpr MessageType type{121};
  using Reply = MissingFiles;
  Id share{};
  std::vector<FileEntry> files{};
  std::optional<Blob> contents{};  ///< All their bytes, if those are few. Then none is missing.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.files, self.contents);
  }
};

/// The next bytes of the missing files, one after the other.
struct FileBytes {
  static constexpr MessageType type{122};
  using Reply = Done;
  Id share{};
  Blob bytes{};
  static auto fields(auto& self, auto&& visit) { return visit(self.share, self.bytes); }
};

/// What tells one build of a shared library from another.
struct Build {
  Blob id{};  ///< The linker's, or else a hash of the file.
  std::uint64_t size = 0;
  std::uint32_t glibc = 0;            ///< It needs glibc 2.N.
  std::uint32_t symbol_versions = 0;  ///< How many it defines. A later release has more.
  bool operator==(const Build&) const = default;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.id, self.size, self.glibc, self.symbol_versions);
  }
};

/// A library that the client's loader has found for the lease's.
struct Dependency {
  std::string name{};  ///< What it is needed as.
  std::string path{};  ///< Among the share's files, if it has been sent. Otherwise empty.
  std::string client_path{};
  Build build{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.path, self.client_path, self.build);
  }
};

/// What an executor is to load, and in which environment. The manager passes it on: only the
/// executor, inside its sandbox, acts on it.
struct Application {
  std::string library{};                   ///< Among the share's files.
  std::vector<Dependency> dependencies{};  ///< Each comes after one that needs it.
  bool has_data = false;
  std::map<std::string, std::string> environment{};
  std::string working_folder{};
  std::vector<std::string> wrapper{};
  std::uint32_t cores_per_worker = 1;
  bool traced = false;  ///< Each reply says when its function ran.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.library, self.dependencies, self.has_data, self.environment,
                 self.working_folder, self.wrapper, self.cores_per_worker, self.traced);
  }
};

/// Why an executor has not started, where the client can do something about it.
struct Obstacle {
  std::vector<std::uint32_t> missing_dependencies{};  ///< To be sent, by their places.
  bool files_lost = false;                            ///< All are to be listed again.
  std::string unsuitable{};                           ///< Why it takes another kind of node.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.missing_dependencies, self.files_lost, self.unsuitable);
  }
};

}  // namespace rfaas::wire
