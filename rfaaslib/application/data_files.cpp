#include "rfaaslib/application/data_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <set>
#include <utility>

#include "base/text.hpp"

namespace rfaas::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, std::string_view problem) {
  throw Error(ErrorCode::InvalidArgument, fmt::format("cannot send {} with the lease: {}",
                                                      base::printable(path.native()), problem));
}

/// What it is called in the working folder.
std::string own_name(const fs::path& root) {
  if (root.empty()) throw Error(ErrorCode::InvalidArgument, "one of a lease's files has no name");
  const fs::path last = (root / "").lexically_normal().parent_path();
  const fs::path typed = root.has_filename() ? root.filename() : root.parent_path().filename();
  if (typed == ".." || last.filename() == "..") {
    refuse(root, "its name is \"..\", and it needs one of its own");
  }
  const fs::path name = (fs::absolute(root) / "").lexically_normal().parent_path().filename();
  if (name.empty()) refuse(root, "it has no name of its own");
  return name;
}

class FolderWalk {
 public:
  struct Found {
    fs::path path;
    std::string name;  ///< In the application.
    struct stat status{};
    const Found* folder = nullptr;
  };

  explicit FolderWalk(std::span<const fs::path> roots) {
    std::set<std::string> names;
    for (const fs::path& root : roots) {
      const std::string name = own_name(root);
      std::error_code error;
      const fs::path real = fs::canonical(root, error);
      if (error) refuse(root, error.message());
      if (names.insert(name).second) {
        add(root, fmt::format("{}/{}", wire::data_folder, name), nullptr);
      } else if (!roots_.contains(real)) {
        refuse(root, "another of the lease's files has the same name");
      }
      roots_.insert(real);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): it grows meanwhile.
    for (std::size_t next = 0; next < found_.size(); ++next) {
      if (S_ISDIR(found_[next].status.st_mode)) add_content(found_[next]);
    }
  }

  [[nodiscard]] const std::deque<Found>& found() const { return found_; }

 private:
  void add(const fs::path& path, std::string name, const Found* folder) {
    Found& file = found_.emplace_back(Found{path, std::move(name), {}, folder});
    if (::stat(path.c_str(), &file.status) != 0) refuse(path, base::errno_text(errno));
    if (S_ISREG(file.status.st_mode)) {
      bytes_ += static_cast<std::uint64_t>(file.status.st_size);
    } else if (!S_ISDIR(file.status.st_mode)) {
      refuse(path, "it is a device, pipe or socket, and only regular files and folders travel");
    }
    for (const Found* above = folder; above != nullptr && S_ISDIR(file.status.st_mode);
         above = above->folder) {
      if (above->status.st_ino == file.status.st_ino &&
          above->status.st_dev == file.status.st_dev) {
        refuse(path, "it is a link to a folder that holds it");
      }
    }
    check_limits(file);
  }

  void check_limits(const Found& file) const {
    if (found_.size() > wire::max_files) {
      refuse(file.path,
             fmt::format("a lease may have at most {} files and folders", wire::max_files));
    }
    if (bytes_ > wire::max_application_size) {
      refuse(file.path,
             "a lease's files may have at most " + base::format_size(wire::max_application_size));
    }
    if (file.name.size() > wire::max_path_size ||
        std::cmp_greater(std::ranges::count(file.name, '/'), wire::max_path_depth)) {
      refuse(file.path,
             fmt::format("its name has more than {} bytes or {} parts",
                         wire::max_path_size - wire::data_folder.size() - 1, wire::max_path_depth));
    }
  }

  void add_content(const Found& folder) {
    std::error_code error;
    for (fs::directory_iterator entry(folder.path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->is_symlink()) require_inside(entry->path());
      add(entry->path(), folder.name + "/" + entry->path().filename().native(), &folder);
    }
    if (error) refuse(folder.path, error.message());
  }

  void require_inside(const fs::path& link) const {
    std::error_code error;
    const fs::path target = fs::canonical(link, error);
    if (error) refuse(link, "it is a link that leads nowhere: " + error.message());
    for (fs::path above = target; above.has_relative_path(); above = above.parent_path()) {
      if (roots_.contains(above)) return;
    }
    refuse(link,
           fmt::format("it is a link that leads outside the lease's files, to {} (add that to "
                       "them, or copy it)",
                       base::printable(target.native())));
  }

  std::set<fs::path> roots_;
  std::deque<Found> found_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

std::vector<ShippedFile> read_data_files(std::span<const fs::path> roots, SourceFiles& sources) {
  using wire::FileKind;
  std::vector<ShippedFile> files;
  if (roots.empty()) return files;
  const FolderWalk walk(roots);
  for (const FolderWalk::Found& found : walk.found()) {
    ShippedFile& file = files.emplace_back(ShippedFile{{found.name, FileKind::Folder}});
    if (S_ISDIR(found.status.st_mode)) continue;
    file.entry.kind = (found.status.st_mode & S_IXUSR) != 0 ? FileKind::Program : FileKind::Data;
    try {
      file.source = sources.open(found.path, found.status);
      file.entry.size = file.source->size();
      file.entry.digest = file.source->digest();
    } catch (const std::runtime_error& error) {
      refuse(found.path, error.what());
    }
  }
  return files;
}

}  // namespace rfaas::detail
