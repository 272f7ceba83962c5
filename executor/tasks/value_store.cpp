#include "executor/tasks/value_store.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <system_error>

#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "common/wire/call.hpp"
#include "rdmalib/out_of_memory.hpp"
#include "rdmalib/transport/socket/keyed_domain.hpp"

namespace rfaas::executor {
namespace {

constexpr std::size_t smallest_slab = std::size_t{256} << 10;
constexpr std::size_t largest_shared_slab = std::size_t{64} << 20;

/// What a small value costs beside its bytes, in its block and its worker's table.
constexpr std::size_t bookkeeping = 320;

/// At most an eighth more.
std::size_t block_size_for(std::size_t size) {
  return base::round_up(size, std::bit_floor(size) / 8);
}

}  // namespace

struct ValueStore::Slab {
  Slab(std::size_t size, std::size_t block_size)
      : file(base::sealed_memory_file("rfaas-values", size)),
        pages(base::Mapping::shared(file.get(), size, PROT_READ | PROT_WRITE)),
        blocks(size / block_size) {
    for (std::size_t i = blocks; i-- > 0;) free.push_back(pages.data() + i * block_size);
  }

  [[nodiscard]] bool is_empty() const { return free.size() == blocks; }

  base::Descriptor file;
  base::Mapping pages;
  std::size_t blocks;
  std::vector<std::byte*> free;
  std::size_t resident = 0;  ///< The last so many of those have been used, and still have pages.
  bool is_pinned = false;    ///< A card has registered its pages, so they must stay.
  std::map<std::uint64_t, std::unique_ptr<rdmalib::Region>> regions;  ///< By their domains' ids.
};

class ValueStore::HeapBlock final : public link::Block {
 public:
  HeapBlock(ValueStore& store, std::unique_ptr<std::byte[]> bytes, std::size_t size)
      : Block({bytes.get(), size}), store_(store), bytes_(std::move(bytes)) {}
  ~HeapBlock() override { store_.held_ -= bytes().size() + bookkeeping; }

 private:
  ValueStore& store_;
  std::unique_ptr<std::byte[]> bytes_;
};

class ValueStore::SlabBlock final : public link::Block {
 public:
  /// Takes a block of the class's first slab.
  SlabBlock(ValueStore& store, SizeClass& size_class, std::size_t size) RFAAS_NO_LOCK_ANALYSIS
      : Block({size_class.slabs.front().free.back(), size}),
        store_(store),
        slabs_(size_class.slabs),
        slab_(slabs_.begin()) {
    if (slab_->resident != 0) {
      --slab_->resident;
      store_.idle_bytes_ -= block_size_for(size);
    }
    slab_->free.pop_back();
    if (slab_->free.empty()) slabs_.splice(slabs_.end(), slabs_, slab_);
  }

  ~SlabBlock() override {
    const base::Lock lock(store_.mutex_);
    slab_->free.push_back(bytes().data());
    slabs_.splice(slabs_.begin(), slabs_, slab_);
    ++slab_->resident;
    store_.idle_bytes_ += block_size_for(bytes().size());
    store_.held_ -= bytes().size();
  }

  const rdmalib::Region* region_in(rdmalib::Domain& domain) override {
    using rdmalib::Access;
    const base::Lock lock(store_.mutex_);
    std::unique_ptr<rdmalib::Region>& region = slab_->regions[domain.id()];
    if (!region) {
      slab_->is_pinned =
          slab_->is_pinned || dynamic_cast<rdmalib::KeyedDomain*>(&domain) == nullptr;
      region = domain.register_memory({slab_->pages.bytes(),
                                       Access::LocalRead | Access::LocalWrite | Access::RemoteRead,
                                       slab_->file.get()});
    }
    return region.get();
  }

 private:
  ValueStore& store_;
  std::list<Slab>& slabs_;
  std::list<Slab>::iterator slab_;
};

ValueStore::ValueStore(std::uint64_t memory) : memory_(memory != 0 ? memory : wire::max_size) {}
ValueStore::~ValueStore() = default;

/// Values stop short of the limit, where the executor would be killed with all that it holds.
void ValueStore::charge(std::size_t size, bool is_result) {
  const std::uint64_t most = memory_ / 4 * 3;
  const std::uint64_t counted = std::min<std::uint64_t>(size, memory_);
  const std::uint64_t before = held_.fetch_add(counted);
  if (before + counted <= most && (!is_result || before + 2 * counted <= memory_ / 16 * 15)) return;
  held_ -= counted;
  using base::format_size;
  throw rdmalib::OutOfMemory(
      fmt::format("a value of {} does not fit: the lease's memory limit is {} for this executor, "
                  "and its values hold {} of the {} that they may (drop Refs, or raise memory_mib)",
                  format_size(size), format_size(memory_), format_size(before), format_size(most)));
}

std::shared_ptr<link::Block> ValueStore::allocate(std::size_t size, bool is_result) {
  const std::size_t charged = size <= wire::inline_value ? size + bookkeeping : size;
  charge(charged, is_result);
  try {
    if (size <= wire::inline_value) {
      return std::make_shared<HeapBlock>(*this, std::make_unique_for_overwrite<std::byte[]>(size),
                                         size);
    }
    const base::Lock lock(mutex_);
    const std::size_t block_size = block_size_for(size);
    SizeClass& size_class = classes_[block_size];
    const bool takes_new_pages = size_class.slabs.empty() || size_class.slabs.front().resident == 0;
    if (takes_new_pages && idle_bytes_ > memory_ / 16) release_idle_pages();
    if (size_class.slabs.empty() || size_class.slabs.front().free.empty()) {
      add_slab(size_class, block_size);
    }
    return std::make_shared<SlabBlock>(*this, size_class, size);
  } catch (const std::system_error& error) {
    held_ -= charged;
    throw rdmalib::OutOfMemory(error.what());
  } catch (...) {
    held_ -= charged;
    throw;
  }
}

/// Slabs grow with their class, since each costs a descriptor and a registration.
void ValueStore::add_slab(SizeClass& size_class, std::size_t block_size) {
  const std::size_t wanted = std::clamp(size_class.bytes / 2, smallest_slab, largest_shared_slab);
  const std::size_t size = std::max<std::size_t>(wanted / block_size, 1) * block_size;
  const Slab& slab =
      size_class.slabs.emplace_front(base::round_up(size, base::page_size()), block_size);
  size_class.bytes += slab.pages.size();
}

void ValueStore::release_idle_pages() {
  const std::size_t page = base::page_size();
  for (auto& [block_size, size_class] : classes_) {
    for (Slab& slab : size_class.slabs) {
      if (slab.is_empty()) size_class.bytes -= slab.pages.size();
      const std::size_t resident = std::exchange(slab.resident, 0);
      if (slab.is_empty() || slab.is_pinned) continue;
      for (std::byte* block : std::span(slab.free).last(resident)) {
        const std::size_t skipped =
            base::round_up(base::address_of(block), page) - base::address_of(block);
        if (skipped < block_size)
          ::madvise(block + skipped, (block_size - skipped) / page * page, MADV_REMOVE);
      }
    }
    size_class.slabs.remove_if([](const Slab& slab) { return slab.is_empty(); });
  }
  idle_bytes_ = 0;
}

void ValueStore::trim() {
  const base::Lock lock(mutex_);
  if (idle_bytes_ != 0) release_idle_pages();
}

}  // namespace rfaas::executor
