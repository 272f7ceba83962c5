#pragma once

#include "rfaas/lease.hpp"
#include "rfaaslib/application/data_files.hpp"
#include "rfaaslib/application/dependencies.hpp"

namespace rfaas::detail {

/// A lease's library, dependencies, data and environment as they were when it began, so that a
/// replacement executor gets the same even if the user has rebuilt since. Thread-safe.
class Application {
 public:
  /// Throws Error.
  Application(const LeaseOptions& options, SourceFiles& sources, bool traced);

  /// The library's path, fit for a message.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const wire::Digest& digest() const { return digest_; }

  /// As if no dependency had been sent.
  [[nodiscard]] const wire::Application& description() const { return description_; }

  /// The library and the data, each after its folder.
  [[nodiscard]] const std::vector<ShippedFile>& files() const { return files_; }

  /// Whether the dependency at this place is sent without asking the node.
  [[nodiscard]] bool always_sends(std::size_t place) const {
    return dependencies_[place].is_by_origin;
  }

  /// Its folders, and then the dependency itself. Throws Error.
  [[nodiscard]] std::vector<ShippedFile> dependency_files(std::size_t place) const;

 private:
  void read_library(const std::filesystem::path& path, SourceFiles& sources);

  std::string name_;
  wire::Digest digest_{};
  wire::Application description_;
  std::vector<ShippedFile> files_;
  std::vector<FoundDependency> dependencies_;
  std::filesystem::path root_;  // The libraries keep their places relative to this folder.
};

/// Keeps the files of the application that it read last, since reading and hashing large ones would
/// be most of a lease's start. Thread-safe.
class ApplicationReader {
 public:
  std::shared_ptr<const Application> read(const LeaseOptions& options, bool traced);

 private:
  base::Mutex mutex_;
  std::shared_ptr<const SourceFiles> last_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace rfaas::detail
