#include <algorithm>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "base/os/mapping.hpp"
#include "rdmalib/memory/free_space.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

/// Does random things to a pool, and checks them against a list of what should be live.
class Model {
 public:
  Model(const MemoryPool& pool, unsigned seed)
      : handles_{pool, pool.with_access(read_only)}, random_(seed) {
    full_domain_.lockable = 0;
  }

  void step() {
    const std::size_t choice = below(100);
    if (choice == 0) {
      handles_[0].trim();
    } else if (choice == 1 && !live_.empty()) {
      EXPECT_THROW(register_in(full_domain_, any_block()->first), OutOfMemory);
    } else if (choice < 54 || live_.empty()) {
      allocate();
    } else {
      free(any_block());
    }
  }

  void free_all() {
    while (!live_.empty()) free(live_.begin());
  }

  [[nodiscard]] std::size_t blocks() const { return live_.size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t refusals() const { return refusals_; }

 private:
  struct Block {
    std::size_t handle;
    std::size_t header;
    std::size_t size;
    std::byte stamp;

    [[nodiscard]] std::size_t extent() const { return header + size; }
    [[nodiscard]] std::size_t charged() const {
      return ((header + 63) / 64 + (size + 63) / 64) * 64;
    }
  };
  using Blocks = std::map<std::byte*, Block>;  // By the start of the header.

  std::size_t below(std::size_t bound) { return random_() % bound; }

  Blocks::iterator any_block() {
    return std::next(live_.begin(), static_cast<std::ptrdiff_t>(below(live_.size())));
  }

  void allocate() {
    const Block block{.handle = below(5) / 4,
                      .header = below(3) == 0 ? below(200) : 0,
                      .size = 1 + below(std::size_t{1} << below(19)),
                      .stamp = static_cast<std::byte>(random_())};
    const std::size_t alignment = std::size_t{1} << (below(4) == 0 ? below(15) : 4);
    try {
      void* payload = handles_.at(block.handle).allocate(block.size, alignment, block.header);
      ASSERT_EQ(base::address_of(payload) % alignment, 0);
      record(static_cast<std::byte*>(payload) - block.header, block);
    } catch (const OutOfMemory&) {
      ++refusals_;
    }
  }

  void record(std::byte* start, const Block& block) {
    const auto next = live_.lower_bound(start);
    ASSERT_TRUE(next == live_.end() || start + block.extent() <= next->first);
    ASSERT_TRUE(next == live_.begin() ||
                std::prev(next)->first + std::prev(next)->second.extent() <= start);
    start[0] = start[block.extent() - 1] = block.stamp;
    live_.emplace(start, block);
    bytes_ += block.charged();
  }

  void free(Blocks::iterator entry) {
    const auto [start, block] = *entry;
    live_.erase(entry);
    bytes_ -= block.charged();
    std::byte* payload = start + block.header;
    const std::shared_ptr<Area> area = area_of(start, block.extent());
    ASSERT_TRUE(area);
    EXPECT_EQ(area->memory().access, handles_.at(block.handle).access());
    EXPECT_TRUE(start[0] == block.stamp && start[block.extent() - 1] == block.stamp);
    const bool claimed = area->claim_header(payload, 40);
    EXPECT_EQ(claimed, block.header >= 40);
    if (claimed) area->release_header(payload);
    handles_.at(block.handle).deallocate(payload, block.size);
  }

  CountingDomain full_domain_;
  std::array<MemoryPool, 2> handles_;
  std::mt19937_64 random_;
  Blocks live_;
  std::size_t bytes_ = 0;
  std::size_t refusals_ = 0;
};

void expect_empty(MemoryPool& pool) {
  EXPECT_EQ(pool.statistics().allocations, 0);
  const std::size_t held = pool.statistics().segment_bytes;
  EXPECT_EQ(pool.trim(), held);
  EXPECT_EQ(pool.statistics().segments, 0);
}

TEST(PoolModel, RandomOperationsAgreeWithAListOfLiveBlocks) {
  for (unsigned seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    const std::size_t limit = seed % 2 == 0 ? 2 * mib : gib;
    MemoryPool pool({.initial_size = 64 * kib, .limit = limit});
    Model model(pool, seed);
    for (int i = 0; i < 8000 && !HasFailure(); ++i) {
      model.step();
      const PoolStatistics statistics = pool.statistics();
      ASSERT_EQ(statistics.allocations, model.blocks());
      ASSERT_EQ(statistics.allocated_bytes, model.bytes());
      ASSERT_LE(statistics.segment_bytes, limit);
    }
    EXPECT_EQ(model.refusals() > 0, limit < gib);
    model.free_all();
    expect_empty(pool);
  }
}

TEST(PoolModel, ThreadsShareAPoolThatGrowsAndIsTrimmed) {
  MemoryPool pool({.initial_size = 64 * kib});
  std::vector<std::jthread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([pool, seed] {
      Model model(pool, seed);
      for (int i = 0; i < 8000; ++i) model.step();
      model.free_all();
    });
  }
  threads.clear();
  expect_empty(pool);
}

TEST(FreeSpace, NeverJoinsNeighbouringRanges) {
  const base::Mapping pages = base::Mapping::anonymous(128 * kib);
  const base::MutableBytes low = pages.bytes().first(64 * kib);
  const base::MutableBytes high = pages.bytes().last(64 * kib);
  FreeSpace space;
  space.add(low);
  space.add(high);
  for (const base::MutableBytes range : {low, high}) {
    space.give(space.take_from(range.data(), {64 * kib, 64, 0}), 64 * kib);
    EXPECT_EQ(space.take({64 * kib + 1, 64, 0}), nullptr);
  }
  EXPECT_TRUE(space.remove_if_free(low.data()));
  EXPECT_TRUE(space.remove_if_free(high.data()));
}

}  // namespace
}  // namespace rdmalib::test
