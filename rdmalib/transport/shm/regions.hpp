#pragma once

#include <memory>
#include <vector>

#include "base/os/mapping.hpp"
#include "rdmalib/transport/shm/layout.hpp"
#include "rdmalib/transport/socket/keyed_domain.hpp"

namespace rdmalib::shm {

/// Maps the start of a file that came from a peer. Throws TransportError unless it is sealed and
/// large enough, so that no access to the mapping can fault.
base::Mapping map_from_peer(int file, std::size_t size, int protection);

/// Publishes its keys, so that peers see a region end without being told.
class ShmDomain final : public KeyedDomain {
 public:
  ShmDomain();

  std::unique_ptr<Region> register_memory(const Memory& memory) override;
  [[nodiscard]] int key_table_file() const { return file_.get(); }

 private:
  void publish(std::size_t index, std::uint64_t key) override;

  base::Descriptor file_;
  base::Mapping table_;
};

/// The regions that a peer has offered, as mapped here.
class PeerRegions {
 public:
  explicit PeerRegions(int key_table_file);

  void add(const RegionGrant& grant, int file);

  /// Null unless the key holds and the region allows this. Read-only for RemoteRead.
  [[nodiscard]] std::byte* find(RemoteAddress start, std::size_t size, Access wanted) const {
    const std::size_t index = index_of(start.key);
    if (index >= regions_.size() || !regions_[index]) return nullptr;
    const Mapped& region = *regions_[index];
    if (!region.grant.covers(start, size, wanted) || !holds(start.key)) return nullptr;
    const base::Mapping& mapping =
        wanted == Access::RemoteRead ? region.read_only : region.writable;
    return mapping.data() + region.grant.offset_of(start);
  }

  [[nodiscard]] bool has_stale() const {
    return table().revocations.load(std::memory_order_acquire) != revocations_;
  }
  void drop_stale();

 private:
  struct Mapped {
    Mapped(const RegionGrant& offered, int file);
    Mapped(const Mapped&) = delete;
    Mapped& operator=(const Mapped&) = delete;
    ~Mapped();

    RegionGrant grant;
    base::Mapping read_only;
    base::Mapping writable;
    base::ForkMark mark;
  };

  [[nodiscard]] const KeyTable& table() const {
    return *reinterpret_cast<const KeyTable*>(table_.data());
  }
  [[nodiscard]] bool holds(std::uint64_t key) const {
    return table().keys[index_of(key)].load(std::memory_order_acquire) == key;
  }

  base::Mapping table_;
  std::uint64_t revocations_ = 0;
  std::vector<std::unique_ptr<Mapped>> regions_;
};

}  // namespace rdmalib::shm
