#include <cstring>
#include <optional>
#include <thread>

#include "rfaas/allocator.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

TEST(Fork, AChildThatDestroysEverythingLeavesTheParentsDataAndRegions) {
  CountingDomain domain;
  std::optional<Buffer<char>> buffer(std::in_place, MemoryPool(), 100);
  char own = 0;
  Pin pin(&own, 1);
  (*buffer)[0] = 'p';
  register_in(domain, buffer->data());
  register_in(domain, &own);

  EXPECT_TRUE(succeeds_in_child([&] {
    const bool inherited = (*buffer)[0] == 'p';
    buffer.reset();
    pin = {};
    return inherited && domain.live_regions == 2;
  }));
  EXPECT_EQ((*buffer)[0], 'p');
}

TEST(Fork, ADestructorThatWritesToPoolMemoryInAChildDoesNotReachTheParent) {
  const MemoryPool pool;
  const auto first = std::allocate_shared<int>(rfaas::RdmaAllocator<int>(pool), 7);
  std::shared_ptr<int> second = first;
  EXPECT_TRUE(succeeds_in_child([&] {
    second.reset();
    return first.use_count() == 1;
  }));
  EXPECT_EQ(first.use_count(), 2);
}

TEST(Fork, AChildMayReuseAFreedBlockAndAGrandchildSeesWhatItWrote) {
  const MemoryPool pool;
  auto* block = static_cast<char*>(pool.allocate(100));
  *block = 'p';
  EXPECT_TRUE(succeeds_in_child([&] {
    pool.deallocate(block, 100);
    std::memset(pool.allocate(100), 'c', 100);
    return succeeds_in_child([&] { return *block == 'c'; });
  }));
  EXPECT_EQ(*block, 'p');
}

TEST(Fork, AChildFindsOnlyItsOwnAreas) {
  const Buffer<char> parents(MemoryPool(), 1);
  EXPECT_TRUE(succeeds_in_child([&] {
    const Buffer<char> childs(MemoryPool(), 1);
    return !area_of(parents.data()) && area_of(childs.data());
  }));
  EXPECT_TRUE(area_of(parents.data()));
}

TEST(Fork, AChildNeverInheritsALockThatAnotherThreadHeld) {
  const MemoryPool pool;
  const auto use = [&] {
    const Buffer<char> buffer(pool, 100);
    return area_of(buffer.data()) != nullptr;
  };
  ASSERT_TRUE(use());
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) use();
  });
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(succeeds_in_child([&] { return !use(); }));
}

}  // namespace
}  // namespace rdmalib::test
