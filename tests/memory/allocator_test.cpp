#include "rfaas/allocator.hpp"

#include <deque>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "rdmalib/transport/connection.hpp"
#include "rfaas/data.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

using rfaas::call_header_size;
using rfaas::RdmaAllocator;
using rfaas::RdmaInfo;
using rfaas::RdmaResource;

template <class T>
using Vector = std::vector<T, RdmaAllocator<T>>;

static_assert(call_header_size >= head_size);
static_assert(std::is_same_v<std::allocator_traits<RdmaAllocator<int>>::rebind_alloc<char>,
                             RdmaAllocator<char>>);
static_assert(std::is_nothrow_copy_constructible_v<RdmaAllocator<void>>);
static_assert(std::is_nothrow_move_assignable_v<Vector<int>>);
static_assert(std::is_nothrow_move_constructible_v<Buffer<int>>);
static_assert(!std::is_copy_constructible_v<Buffer<int>>);
static_assert(std::ranges::contiguous_range<Buffer<int>>);
static_assert(std::is_convertible_v<const Buffer<int>&, rfaas::Input>);
static_assert(std::is_convertible_v<Buffer<int>&, rfaas::Output>);
static_assert(!std::is_convertible_v<const Buffer<int>&, rfaas::Output>);

struct alignas(512) Wide {
  char letter = 'w';
};

struct Tree {
  Vector<Tree> children;
};

template <class Range>
bool registered(const Range& range) {
  return find_area(std::as_bytes(std::span(range)), default_access) != nullptr;
}

bool has_header_room(const void* payload) {
  const auto* start = static_cast<const std::byte*>(payload);
  const bool claimed = area_of(start)->claim_header(start, head_size);
  if (claimed) area_of(start)->release_header(start);
  return claimed;
}

/// Each test must leave the pool with nothing allocated.
class Allocator : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(pool.statistics().allocated_bytes, 0); }

  CountingDomain domain;
  MemoryPool pool{{.initial_size = mib}};
  RdmaInfo info{pool, default_access, call_header_size};
};

TEST_F(Allocator, ReturnsRegisteredBytesBehindOneHeader) {
  const RdmaAllocator<double> allocator{info};
  double* values = allocator.allocate(1000);
  EXPECT_TRUE(registered(std::span(values, 1000)));
  EXPECT_TRUE(has_header_room(values));
  EXPECT_EQ(pool.statistics().allocated_bytes, call_header_size + 8000);
  allocator.deallocate(values, 1000);
}

TEST_F(Allocator, ServesAGrowingVector) {
  Vector<int> values(info);
  for (int i = 0; i < 1'000'000; ++i) values.push_back(i);
  EXPECT_TRUE(registered(values));
  EXPECT_EQ(std::accumulate(values.begin(), values.end(), std::int64_t{0}), 499'999'500'000);
  EXPECT_EQ(pool.statistics().allocations, 1);
}

TEST_F(Allocator, ServesAString) {
  std::basic_string<char, std::char_traits<char>, RdmaAllocator<char>> text(100, 'a', info);
  text += text;
  EXPECT_EQ(std::string_view(text), std::string(200, 'a'));
  EXPECT_TRUE(registered(text));
}

TEST_F(Allocator, ServesADequeAndAMap) {
  std::deque<int, RdmaAllocator<int>> queue(info);
  std::map<int, int, std::less<>, RdmaAllocator<std::pair<const int, int>>> squares(info);
  for (int i = 0; i < 5000; ++i) {
    queue.push_front(i);
    squares[i] = i * i;
  }
  for (const int& i : queue) {
    ASSERT_EQ(squares.at(i), i * i);
    ASSERT_TRUE(area_of(&i) && area_of(&squares.at(i)));
  }
}

TEST_F(Allocator, ServesAllocateShared) {
  const auto shared = std::allocate_shared<Wide>(RdmaAllocator<void>(info));
  EXPECT_EQ(shared->letter, 'w');
  EXPECT_EQ(base::address_of(shared.get()) % alignof(Wide), 0);
  EXPECT_TRUE(area_of(shared.get(), sizeof(Wide)));
}

TEST_F(Allocator, ServesOverAlignedAndIncompleteTypes) {
  const Vector<Wide> wide(3, info);
  EXPECT_EQ(base::address_of(wide.data()) % alignof(Wide), 0);
  EXPECT_TRUE(has_header_room(wide.data()));
  Tree tree{Vector<Tree>(info)};
  tree.children.push_back({Vector<Tree>(info)});
  EXPECT_TRUE(area_of(tree.children.data()));
}

TEST_F(Allocator, IsEqualByPoolAndAccessAndEqualOnesFreeEachOthersMemory) {
  const RdmaAllocator<int> with_header(info);
  const RdmaAllocator<int> without(pool);
  EXPECT_TRUE(with_header == without);
  EXPECT_TRUE(with_header == RdmaAllocator<char>(with_header));
  EXPECT_TRUE(with_header != RdmaAllocator<int>(MemoryPool()));
  EXPECT_TRUE(with_header != RdmaAllocator<int>(RdmaInfo(pool, read_only)));
  without.deallocate(with_header.allocate(5), 5);
  with_header.deallocate(without.allocate(5), 5);
}

TEST_F(Allocator, FollowsItsContainerThroughAssignmentAndSwap) {
  const MemoryPool other;
  Vector<int> source(10, 1, info);
  Vector<int> copy(10, 2, other);
  Vector<int> moved(10, 3, other);
  Vector<int> swapped(10, 4, other);
  const int* storage = source.data();
  copy = source;
  moved = std::move(source);
  swapped.swap(moved);
  EXPECT_EQ(copy.get_allocator().info().pool(), pool);
  EXPECT_EQ(swapped.get_allocator().info().pool(), pool);
  EXPECT_EQ(moved.get_allocator().info().pool(), other);
  EXPECT_EQ(swapped.data(), storage);

  source.assign(10, 5);
  EXPECT_TRUE(registered(source)) << "a container that was moved from still has its pool";
}

TEST_F(Allocator, ThrowsBadAllocAndLeavesTheContainerAsItWas) {
  Vector<double> values(10, 1.5, MemoryPool({.limit = mib}));
  EXPECT_THROW(values.resize(mib), std::bad_alloc);
  EXPECT_THROW(static_cast<void>(values.get_allocator().allocate(SIZE_MAX / 8 + 2)),
               std::bad_alloc);
  values.resize(1000);
  EXPECT_EQ(values[9], 1.5);
}

TEST_F(Allocator, NarrowerAccessIsWhatGetsRegistered) {
  const Vector<char> text(100, 'r', RdmaInfo(pool, read_only));
  EXPECT_EQ(register_in(domain, text.data())->memory().access, read_only);
  EXPECT_FALSE(area_of(text.data(), 1, Access::RemoteWrite));
}

TEST_F(Allocator, WiderAccessThanThePoolAllowsIsAnError) {
  const MemoryPool narrow({.access = read_only});
  EXPECT_EQ(RdmaInfo(narrow).access(), read_only);
  EXPECT_TRUE(throws_saying<rfaas::Error>([&] { return RdmaInfo(narrow, Access::RemoteWrite); },
                                          {"access RemoteWrite", "only LocalRead | RemoteRead"}));
}

TEST_F(Allocator, WorksAsAMemoryResource) {
  RdmaResource resource(info);
  std::pmr::vector<std::pmr::string> lines(&resource);
  for (int i = 0; i < 100; ++i) lines.emplace_back(100, 'x');
  EXPECT_TRUE(registered(lines) && registered(lines.front()));
  EXPECT_TRUE(has_header_room(lines.back().data()));
  EXPECT_EQ(base::address_of(std::pmr::vector<Wide>(2, &resource).data()) % alignof(Wide), 0);
  EXPECT_TRUE(resource == RdmaResource(pool));
  EXPECT_FALSE(resource == RdmaResource(MemoryPool()));
  EXPECT_FALSE(resource == *std::pmr::new_delete_resource());
}

TEST_F(Allocator, AVectorOfBuffersGivesEachAHeaderAndRegistersNothingAgain) {
  Vector<Buffer<char>> buffers(info);
  std::vector<const char*> addresses;
  for (int i = 0; i < 200; ++i) {
    Buffer<char>& buffer = buffers.emplace_back(1000);
    buffer[999] = static_cast<char>(i);
    addresses.push_back(buffer.data());
    register_in(domain, buffer.data(), 1000);
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    ASSERT_EQ(buffers[i].data(), addresses[i]);
    ASSERT_EQ(buffers[i][999], static_cast<char>(i));
    ASSERT_TRUE(has_header_room(buffers[i].data()));
  }
  EXPECT_EQ(buffers.emplace_back(10, 100).header_size(), 100);
  EXPECT_EQ(pool.statistics().allocations, 202);
  EXPECT_EQ(domain.requests, 1);
}

TEST_F(Allocator, AVectorOfBuffersAlsoTakesReadyMadeOnes) {
  Vector<Buffer<char>> buffers(2, info);
  Buffer<char> ready(10, call_header_size);
  buffers.push_back(std::move(ready));
  buffers.erase(buffers.begin());
  EXPECT_TRUE(buffers[0].empty());
  EXPECT_TRUE(has_header_room(buffers[1].data()));
}

TEST(Buffer, HoldsItsValuesRightBehindItsHeader) {
  Buffer<Wide> buffer(MemoryPool(), 3, 40);
  EXPECT_EQ(buffer.size(), 3);
  EXPECT_EQ(buffer.size_bytes(), 3 * sizeof(Wide));
  EXPECT_EQ(base::address_of(buffer.data()) % alignof(Wide), 0);
  EXPECT_EQ(base::address_of(buffer.header().data()) + 40, base::address_of(buffer.data()));
  EXPECT_TRUE(registered(buffer));
}

TEST(Buffer, FreesItsBlockOnceHoweverItIsMoved) {
  const MemoryPool pool;
  Buffer<int> first(pool, 10);
  const int* values = first.data();
  Buffer<int> second(std::move(first));
  Buffer<int> third(pool, 20);
  third = std::move(second);
  EXPECT_EQ(third.data(), values);
  EXPECT_EQ(pool.statistics().allocations, 1);
  third = {};
  EXPECT_EQ(pool.statistics().allocations, 0);
}

TEST(Buffer, ThousandsCanStandAloneWithFewDescriptors) {
  const ScopedLimit limit(RLIMIT_NOFILE, 100);
  std::vector<Buffer<char>> buffers(5000);
  for (Buffer<char>& buffer : buffers) buffer = Buffer<char>(100, call_header_size);
  EXPECT_TRUE(registered(buffers.front()) && has_header_room(buffers.back().data()));
}

TEST(Buffer, ALargeOneThatStandsAloneTakesItsMemoryWithIt) {
  Buffer<char> buffer(4 * mib, call_header_size);
  const char* values = buffer.data();
  EXPECT_LT(area_of(values)->memory().bytes.size(), 4 * mib + 128 * kib);
  buffer = {};
  EXPECT_FALSE(area_of(values));
}

TEST(Buffer, ASizeThatWouldWrapIsRefused) {
  EXPECT_TRUE(throws_saying<OutOfMemory>([] { return Buffer<double>(SIZE_MAX / 8 + 2); }, {"8 B"}));
  EXPECT_THROW(Buffer<char>(SIZE_MAX, 64), OutOfMemory);
}

}  // namespace
}  // namespace rdmalib::test
