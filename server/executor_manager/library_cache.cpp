#include "server/executor_manager/library_cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace rfaas::node {

LibraryUpload::LibraryUpload(LibraryKey key, std::uint64_t size)
    : library_{std::move(key), size,
               rdmalib::own(::memfd_create("rfaas-library", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                            "create a file for the library")} {}

std::shared_ptr<const Library> LibraryUpload::add(rdmalib::Bytes piece) {
  if (!rdmalib::fits(received_, piece.size(), library_.size)) {
    throw Error(ErrorCode::ProtocolError,
                fmt::format("the library is longer than the {} bytes announced", library_.size));
  }
  hash_.add(piece);
  received_ += piece.size();
  while (!piece.empty()) {
    const ssize_t written = ::write(library_.file.get(), piece.data(), piece.size());
    if (written < 0) rdmalib::throw_errno("store the library");
    piece = piece.subspan(static_cast<std::size_t>(written));
  }
  if (received_ < library_.size) return nullptr;

  if (hash_.finish() != library_.key.digest) {
    throw Error(ErrorCode::LibraryNotLoadable,
                "the library does not match its digest (did the file change while it was sent?)");
  }
  if (::fcntl(library_.file.get(), F_ADD_SEALS,
              F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    rdmalib::throw_errno("seal the library");
  }
  return std::make_shared<const Library>(std::move(library_));
}

std::shared_ptr<const Library> LibraryCache::find(const LibraryKey& key) {
  const auto found = std::ranges::find(newest_first_, key, &Library::key);
  if (found == newest_first_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, found);
  return *found;
}

void LibraryCache::insert(const std::shared_ptr<const Library>& library) {
  if (library->size > max_bytes_ || find(library->key)) return;
  newest_first_.push_front(library);
  bytes_ += library->size;
  while (bytes_ > max_bytes_ || newest_first_.size() > max_entries) {
    bytes_ -= newest_first_.back()->size;
    newest_first_.pop_back();
  }
  on_change_();
}

std::vector<LibraryKey> LibraryCache::keys() const {
  std::vector<LibraryKey> keys;
  keys.reserve(newest_first_.size());
  for (const auto& library : newest_first_) keys.push_back(library->key);
  return keys;
}

}  // namespace rfaas::node
