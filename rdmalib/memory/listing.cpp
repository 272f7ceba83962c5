#include "rdmalib/memory/listing.hpp"

#include <pthread.h>

#include <array>
#include <map>
#include <new>
#include <utility>

#include "base/os/locks.hpp"
#include "rdmalib/memory/interval_index.hpp"

namespace rdmalib {

/// One index for each kind and access in use, so that a search never meets an area it must skip.
class AreaTables {
 public:
  void add(const Listing& listing) { index_of(listing).insert(key_of(listing), &listing); }
  void remove(const Listing& listing) { index_of(listing).erase(key_of(listing)); }

  [[nodiscard]] std::shared_ptr<Area> find(base::Bytes bytes, Access access) const {
    const std::uintptr_t start = base::address_of(bytes.data());
    if (!base::fits(start, bytes.size(), UINTPTR_MAX)) return nullptr;
    for (const auto& [group, index] : indexes_) {
      if (!allows(group.second, access)) continue;
      if (const auto* found = index.find_holding(start, start + bytes.size())) {
        return (*found)->area();
      }
    }
    return nullptr;
  }

 private:
  using Index = IntervalIndex<std::uintptr_t, const Listing*>;

  static Index::Key key_of(const Listing& listing) {
    const base::Bytes bytes = listing.area()->memory().bytes;
    const std::uintptr_t start = base::address_of(bytes.data());
    return {.start = start, .end = start + bytes.size(), .serial = base::address_of(&listing)};
  }

  Index& index_of(const Listing& listing) {
    return indexes_[{listing.kind(), listing.area()->memory().access}];
  }

  std::map<std::pair<Listing::Kind, Access>, Index> indexes_;  // Segments sort first.
};

namespace {

/// Each reading thread has a lock on a cache line of its own, and a writer takes them all.
class ReadMostlyLock {
 public:
  base::SpinLock& for_reading() {
    [[gnu::tls_model("initial-exec")]] thread_local const std::size_t mine =
        readers_++ % shard_count;
    return shards_[mine].lock;
  }

  void lock() RFAAS_NO_LOCK_ANALYSIS {
    for (Shard& shard : shards_) shard.lock.lock();
  }

  void unlock() RFAAS_NO_LOCK_ANALYSIS {
    for (Shard& shard : shards_) shard.lock.unlock();
  }

 private:
  static constexpr std::size_t shard_count = 64;

  struct alignas(64) Shard {
    base::SpinLock lock;
  };

  std::array<Shard, shard_count> shards_;
  std::atomic<std::size_t> readers_{0};
};

struct Directory {
  ReadMostlyLock lock;
  std::shared_ptr<AreaTables> tables;
};

/// Never destroyed, because static objects and detached threads may hold areas to the very end.
Directory& directory() {
  static Directory* const instance = [] {
    auto made = std::make_unique<Directory>();
    const auto before_fork = [] { directory().lock.lock(); };
    const auto in_parent = [] { directory().lock.unlock(); };
    const auto in_child = [] {
      directory().tables.reset();  // The inherited listings keep the old tables to themselves.
      directory().lock.unlock();
    };
    if (::pthread_atfork(before_fork, in_parent, in_child) != 0) throw std::bad_alloc();
    return made.release();
  }();
  return *instance;
}

}  // namespace

Listing::Listing(std::shared_ptr<Area> area, Kind kind) : area_(std::move(area)), kind_(kind) {
  Directory& all = directory();
  const std::lock_guard lock(all.lock);
  if (!all.tables) all.tables = std::make_shared<AreaTables>();
  tables_ = all.tables;
  tables_->add(*this);
}

Listing::~Listing() {
  const std::lock_guard lock(directory().lock);
  tables_->remove(*this);
  ++areas_unlisted;
}

std::shared_ptr<Area> find_area(base::Bytes bytes, Access access) {
  Directory& all = directory();
  const base::Lock lock(all.lock.for_reading());
  return all.tables ? all.tables->find(bytes, access) : nullptr;
}

}  // namespace rdmalib
