#include "server/executor_manager/files/share_files.hpp"

#include <algorithm>

namespace rfaas::node {

FileKey ShareFiles::key_of(const wire::FileEntry& entry) const {
  return {tenant_, entry.digest, entry.size, entry.kind == wire::FileKind::Program};
}

wire::MissingFiles ShareFiles::list(const wire::ListFiles& request) {
  if (failure_) throw Error(*failure_);
  list_.check(request.files);
  if (request.contents) {
    std::uint64_t total = 0;
    for (const wire::FileEntry& file : request.files) total += file.size;
    if (total != request.contents->size() || !awaited_.empty()) {
      throw Error(ErrorCode::ProtocolError, "the files' bytes do not fit their list");
    }
  }
  list_.add(request.files);

  wire::MissingFiles missing;
  std::size_t offset = 0;
  for (std::uint32_t place = 0; place < request.files.size(); ++place) {
    const wire::FileEntry& file = request.files[place];
    const std::size_t start = std::exchange(offset, offset + file.size);
    if (file.kind == wire::FileKind::Folder) continue;
    const auto [held, is_new] = contents_.try_emplace(key_of(file));
    if (!is_new && (!held->second || held->second->is_intact())) continue;
    held->second = cache_.find(held->first);
    if (held->second) continue;
    awaited_.push_back(held->first);
    if (request.contents) {
      receive(base::Bytes(*request.contents).subspan(start, file.size));
    } else {
      missing.places.push_back(place);
    }
  }
  return missing;
}

void ShareFiles::receive(base::Bytes bytes) {
  if (failure_) throw Error(*failure_);
  try {
    store(bytes);
    return;
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::exception& error) {
    failure_ = Error(ErrorCode::SystemError, error.what());
  }
  // The room is given back at once, and whatever follows gets the first cause.
  arriving_.reset();
  contents_.clear();
  throw Error(*failure_);
}

void ShareFiles::store(base::Bytes bytes) {
  for (std::size_t made = 0; !awaited_.empty(); ++made) {
    if (bytes.empty() && (awaited_.front().size != 0 || made == wire::files_per_message)) return;
    if (made == wire::files_per_message) break;
    if (!arriving_) arriving_ = cache_.create(awaited_.front());
    const std::size_t size = std::min<std::uint64_t>(bytes.size(), arriving_->lacks());
    arriving_->append(bytes.first(size));
    bytes = bytes.subspan(size);
    if (arriving_->lacks() > 0) return;
    contents_[awaited_.front()] = std::exchange(arriving_, nullptr);
    awaited_.pop_front();
  }
  if (!bytes.empty()) {
    throw Error(ErrorCode::ProtocolError, "the files are longer than was announced");
  }
}

void ShareFiles::require_complete(const std::string& library) const {
  if (failure_) throw Error(*failure_);
  const auto found = entries().find(library);
  if (!awaited_.empty() || found == entries().end() ||
      found->second.kind == wire::FileKind::Folder) {
    throw Error(ErrorCode::LibraryNotLoadable, "the library and its files have not arrived whole");
  }
}

FileCache::File ShareFiles::use(const wire::FileEntry& entry, bool is_library) {
  const auto held = contents_.find(key_of(entry));
  if (held == contents_.end() || !held->second || !held->second->is_intact()) return nullptr;
  cache_.insert(held->second);
  if (is_library) cache_.note_library(held->first);
  return held->second;
}

}  // namespace rfaas::node
