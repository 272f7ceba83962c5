#include "server/executor_manager/files/file_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/control/ids.hpp"
#include "common/wire/cluster_messages.hpp"
#include "server/executor_manager/files/folders.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = ".rfaas-cache-";

/// Every complete file gets this modification time, so a later write shows.
constexpr timespec stored_time{946'684'800, 0};

/// Even an empty file takes room.
std::uint64_t footprint(const FileKey& key) { return base::round_up(key.size + 1, 4096); }

base::Descriptor try_to_lock(const fs::path& folder) {
  base::Descriptor handle(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (handle && ::flock(handle.get(), LOCK_EX | LOCK_NB) != 0) return {};
  return handle;
}

}  // namespace

StoredFile::StoredFile(FileKey key, fs::path path)
    : key_(std::move(key)),
      path_(std::move(path)),
      file_(base::own(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             key_.is_program ? 0555 : 0444),
                      "store a file in " + path_.parent_path().parent_path().string())) {}

StoredFile::~StoredFile() { ::unlink(path_.c_str()); }

void StoredFile::append(base::Bytes bytes) {
  const std::string action = "store a file in " + path_.parent_path().parent_path().string();
  base::write_all(file_.get(), bytes, action);
  received_ += bytes.size();
  if (lacks() > 0) return;
  const std::array times{timespec{0, UTIME_OMIT}, stored_time};
  if (::futimens(file_.get(), times.data()) != 0 || ::close(file_.release()) != 0) {
    base::throw_errno(action);
  }
}

bool StoredFile::is_intact() const {
  struct stat status{};
  return ::stat(path_.c_str(), &status) == 0 && std::cmp_equal(status.st_size, key_.size) &&
         status.st_mtim.tv_sec == stored_time.tv_sec &&
         (status.st_mode & (S_IRUSR | S_IWUSR)) == S_IRUSR;
}

FileCache::FileCache(std::uint64_t max_bytes, std::function<void()> on_change)
    : max_bytes_(max_bytes),
      on_change_(std::move(on_change)),
      name_(std::string(folder_prefix) + control::to_hex(control::random_id())) {}

FileCache::~FileCache() {
  newest_first_.clear();
  if (!folder_.empty()) remove_folder(folder_);
}

FileCache::File FileCache::find(const FileKey& key) {
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  if ((*found->second)->is_intact()) return *found->second;
  erase(found->second);
  return nullptr;
}

std::shared_ptr<StoredFile> FileCache::create(FileKey key) {
  if (folder_.empty() || ::access(folder_.c_str(), F_OK) != 0) make_folder();
  return std::make_shared<StoredFile>(std::move(key), folder_ / std::to_string(++created_));
}

void FileCache::make_folder() {
  const fs::path folder = temporary_folder() / name_;
  const std::string action = "store a file in " + folder.parent_path().string();
  // It is locked before it gets its name, or a manager that starts would take it for abandoned.
  const fs::path draft = folder.parent_path() / (".new" + name_);
  if (::mkdir(draft.c_str(), S_IRWXU) != 0) base::throw_errno(action);
  lock_ = try_to_lock(draft);
  if (::rename(draft.c_str(), folder.c_str()) != 0) {
    const int code = errno;
    ::rmdir(draft.c_str());
    throw std::system_error(code, std::generic_category(), "cannot " + action);
  }
  folder_ = folder;
}

void FileCache::insert(const File& file) {
  if (footprint(file->key()) > max_bytes_) return;
  if (const auto known = places_.find(file->key()); known != places_.end()) {
    *known->second = file;
    newest_first_.splice(newest_first_.begin(), newest_first_, known->second);
    return;
  }
  places_.emplace(file->key(), newest_first_.insert(newest_first_.begin(), file));
  bytes_ += footprint(file->key());
  while (bytes_ > max_bytes_) erase(std::prev(newest_first_.end()));
}

void FileCache::erase(std::list<File>::iterator place) {
  const FileKey key = (*place)->key();
  bytes_ -= footprint(key);
  places_.erase(key);
  newest_first_.erase(place);
  if (std::erase(libraries_, key) > 0) on_change_();
}

void FileCache::note_library(const FileKey& key) {
  if (!places_.contains(key)) return;
  const bool is_new = std::erase(libraries_, key) == 0;
  libraries_.insert(libraries_.begin(), key);
  if (libraries_.size() > wire::max_reported_libraries) libraries_.pop_back();
  if (is_new) on_change_();
}

void FileCache::remove_abandoned() {
  std::error_code error;
  for (fs::directory_iterator entry(temporary_folder(), error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(folder_prefix)) continue;
    const base::Descriptor lock = try_to_lock(entry->path());
    struct stat status{};
    if (lock && ::fstat(lock.get(), &status) == 0 && status.st_uid == ::geteuid()) {
      remove_folder(entry->path());
    }
  }
}

}  // namespace rfaas::node
