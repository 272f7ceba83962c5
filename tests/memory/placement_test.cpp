#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <set>
#include <thread>
#include <vector>

#include "base/os/mapping.hpp"
#include "rdmalib/buffer.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

constexpr std::size_t placed_size = 4 * mib;

Buffer<char> whole_pool(PoolOptions options) {
  options.initial_size = placed_size;
  return {MemoryPool(options), placed_size};
}

void fill(Buffer<char>& buffer) { std::memset(buffer.data(), 1, buffer.size()); }

TEST(Placement, ByDefaultNoPageExistsUntilItIsUsed) {
  EXPECT_EQ(resident_pages(whole_pool({}).data(), placed_size), 0);
}

TEST(Placement, TouchingBringsInEveryPageOfEverySegment) {
  const MemoryPool pool({.initial_size = placed_size, .placement = Placement::Touch});
  EXPECT_EQ(resident_pages(pool.allocate(placed_size), placed_size),
            placed_size / base::page_size());
  EXPECT_EQ(resident_pages(pool.allocate(placed_size), placed_size),
            placed_size / base::page_size());
}

TEST(Placement, BindingWritesNothing) {
  EXPECT_EQ(resident_pages(whole_pool({.placement = Placement::Bind}).data(), placed_size), 0);
}

TEST(Placement, ANodeThatIsNotThereOrIsNotBoundToIsRefused) {
  EXPECT_TRUE(throws_saying<std::invalid_argument>(
      [] { return whole_pool({.placement = Placement::Bind, .numa_node = 9999}); },
      {"node 9999", "may use only"}));
  EXPECT_TRUE(throws_saying<std::invalid_argument>([] { return whole_pool({.numa_node = 0}); },
                                                   {"Placement::Bind"}));
}

TEST(Placement, HugePagesRoundSegmentsUpButNeverPastTheLimit) {
  const MemoryPool pool({.initial_size = mib, .limit = 3 * mib, .huge_pages = true});
  EXPECT_EQ(pool.statistics().segment_bytes, 2 * mib);
  std::memset(pool.allocate(2 * mib), 1, 2 * mib);
  std::memset(pool.allocate(mib), 1, mib);
  EXPECT_EQ(pool.statistics().segment_bytes, 3 * mib);
}

/// The guest has two NUMA nodes, and core n is on node n.
class PlacementInGuest : public testing::TestWithParam<unsigned> {
 protected:
  void SetUp() override {
    ASSERT_NE(std::getenv("RFAAS_TEST_GUEST"), nullptr) << "run this through scripts/guest";
    in_guest_ = true;
  }

  void TearDown() override {
    if (!in_guest_) return;
    reserve_huge_pages(here, 0);
    reserve_huge_pages(there, 0);
  }

  static void on_node(unsigned node, const std::function<void()>& body) {
    const std::jthread thread([&] {
      cpu_set_t cores{};
      CPU_SET(node, &cores);
      ASSERT_EQ(::sched_setaffinity(0, sizeof cores, &cores), 0);
      body();
    });
  }

  static void reserve_huge_pages(unsigned node, std::size_t bytes) {
    std::ofstream("/sys/devices/system/node/node" + std::to_string(node) +
                  "/hugepages/hugepages-2048kB/nr_hugepages")
        << bytes / (2 * mib);
  }

  /// Asks the kernel where each page is, and expects the same answer for all.
  static void expect_on(unsigned node, const Buffer<char>& buffer) {
    std::vector<const void*> pages;
    for (std::size_t at = 0; at < buffer.size(); at += base::page_size())
      pages.push_back(&buffer[at]);
    std::vector<int> nodes(pages.size(), -1);
    ASSERT_EQ(::syscall(SYS_move_pages, 0, pages.size(), pages.data(), nullptr, nodes.data(), 0),
              0);
    EXPECT_EQ(std::set(nodes.begin(), nodes.end()), std::set{static_cast<int>(node)});
  }

  unsigned here = GetParam();
  unsigned there = 1 - here;
  Buffer<char> buffer;

 private:
  bool in_guest_ = false;
};

INSTANTIATE_TEST_SUITE_P(Nodes, PlacementInGuest, testing::Values(0U, 1U));

TEST_P(PlacementInGuest, PagesThatAreLeftLandWhereTheyAreFirstUsed) {
  on_node(here, [&] { buffer = whole_pool({}); });
  on_node(there, [&] { fill(buffer); });
  expect_on(there, buffer);
}

TEST_P(PlacementInGuest, TouchedPagesStayWithTheThreadThatMadeThePool) {
  on_node(here, [&] { buffer = whole_pool({.placement = Placement::Touch}); });
  on_node(there, [&] { fill(buffer); });
  expect_on(here, buffer);
}

TEST_P(PlacementInGuest, BoundPagesLandOnTheirNodeWhoeverMakesAndUsesThem) {
  on_node(here, [&] {
    buffer = whole_pool({.placement = Placement::Bind, .numa_node = there});
    fill(buffer);
  });
  expect_on(there, buffer);
}

TEST_P(PlacementInGuest, BindingDefaultsToTheMakersNodeAndHoldsForLaterSegments) {
  MemoryPool pool;
  on_node(here, [&] { pool = MemoryPool({.initial_size = mib, .placement = Placement::Bind}); });
  on_node(there, [&] {
    buffer = Buffer<char>(pool, placed_size);
    fill(buffer);
  });
  expect_on(here, buffer);
}

TEST_P(PlacementInGuest, BindingHoldsWhenAPeerIsTheFirstToWrite) {
  buffer = whole_pool({.placement = Placement::Bind, .numa_node = here});
  const base::Mapping peer =
      base::Mapping::shared(area_of(buffer.data())->memory().file, placed_size, PROT_WRITE);
  on_node(there, [&] { std::memset(peer.data(), 1, placed_size); });
  on_node(there, [&] { fill(buffer); });
  expect_on(here, buffer);
}

TEST_P(PlacementInGuest, ReservedHugePagesAreUsedWhileTheNodeHasAny) {
  reserve_huge_pages(here, placed_size);
  reserve_huge_pages(there, placed_size);
  const MemoryPool pool({.initial_size = placed_size,
                         .placement = Placement::Bind,
                         .numa_node = here,
                         .huge_pages = true});
  std::vector<Buffer<char>> buffers;
  for (int i = 0; i < 2; ++i) {
    on_node(there, [&] { fill(buffers.emplace_back(pool, placed_size)); });
    expect_on(here, buffers.back());
    EXPECT_EQ(pool.statistics().huge_page_bytes, placed_size);
  }
  EXPECT_EQ(base::sealed_size(area_of(buffers[0].data())->memory().file), placed_size);
  EXPECT_TRUE(succeeds_in_child([&] { return std::exchange(buffers[0][0], 2) == 1; }));
  EXPECT_EQ(buffers[0][0], 1);
}

}  // namespace
}  // namespace rdmalib::test
