#include "rdmalib/transport/shm/regions.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <system_error>

#include "base/os/kernel.hpp"
#include "rdmalib/out_of_memory.hpp"
#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::shm {
namespace {

base::Mapping map_for_this_process(int file, std::size_t size, int protection) {
  try {
    // All of the file, because one of huge pages can be unmapped only in whole pages.
    base::Mapping mapping =
        map_from_peer(file, std::max(size, base::sealed_size(file)), protection);
    ::madvise(mapping.data(), mapping.size(), MADV_DONTFORK);
    return mapping;
  } catch (const OutOfMemory& error) {
    throw TransportError(TransportError::Cause::Unavailable,
                         fmt::format("cannot reach the peer's memory: {}", error.what()));
  }
}

}  // namespace

base::Mapping map_from_peer(int file, std::size_t size, int protection) {
  if (base::sealed_size(file) < size) {
    throw_protocol_error(fmt::format("passed a file that is not sealed at {} bytes or more", size));
  }
  try {
    return base::Mapping::shared(file, size, protection);
  } catch (const std::system_error& error) {
    throw_protocol_error(fmt::format("passed a file that is of no use: {}", error.what()));
  }
}

ShmDomain::ShmDomain()
    : KeyedDomain(max_regions),
      file_(base::sealed_memory_file("rfaas-keys", sizeof(KeyTable))),
      table_(base::Mapping::shared(file_.get(), sizeof(KeyTable), PROT_READ | PROT_WRITE)) {
  // Leaves the mapping above as the only way to write. Kernels before 5.1 lack this seal.
  if (::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE) != 0 && errno != EINVAL) {
    base::throw_errno("seal the key table");
  }
}

std::unique_ptr<Region> ShmDomain::register_memory(const Memory& memory) {
  if (memory.file < 0 || base::sealed_size(memory.file) < memory.bytes.size()) return nullptr;
  return KeyedDomain::register_memory(memory);
}

void ShmDomain::publish(std::size_t index, std::uint64_t key) {
  auto& table = *reinterpret_cast<KeyTable*>(table_.data());
  table.keys[index] = key;
  if (key == 0) ++table.revocations;
}

PeerRegions::Mapped::Mapped(const RegionGrant& offered, int file)
    : grant(offered), read_only(map_for_this_process(file, grant.size, PROT_READ)) {
  if (peers_may_change(grant.access)) {
    writable = map_for_this_process(file, grant.size, PROT_READ | PROT_WRITE);
  }
}

PeerRegions::Mapped::~Mapped() {
  if (!mark.inherited()) return;
  // A forked child never had these pages and may have others in their place, so it forgets them.
  std::construct_at(&read_only);
  std::construct_at(&writable);
}

PeerRegions::PeerRegions(int key_table_file)
    : table_(map_from_peer(key_table_file, sizeof(KeyTable), PROT_READ)) {}

void PeerRegions::add(const RegionGrant& grant, int file) {
  if (!holds(grant.start.key)) return;
  const std::size_t index = index_of(grant.start.key);
  if (index >= regions_.size()) regions_.resize(index + 1);
  if (regions_[index] && regions_[index]->grant.start.key == grant.start.key) {
    throw_protocol_error(fmt::format("offered key {:#x} twice", grant.start.key));
  }
  regions_[index] = std::make_unique<Mapped>(grant, file);
}

void PeerRegions::drop_stale() {
  revocations_ = table().revocations.load(std::memory_order_acquire);
  for (auto& region : regions_) {
    if (region && !holds(region->grant.start.key)) region.reset();
  }
}

}  // namespace rdmalib::shm
