#include "rdmalib/pin.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <compare>
#include <random>
#include <thread>
#include <vector>

#include "base/os/mapping.hpp"
#include "rdmalib/buffer.hpp"
#include "rdmalib/memory/interval_index.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

static_assert(std::is_constructible_v<Pin, std::vector<int>&>);
static_assert(std::is_constructible_v<Pin, std::span<int>>);
static_assert(!std::is_constructible_v<Pin, std::vector<int>>, "a temporary would dangle");

void expect_pinned_exactly(base::MutableBytes bytes) {
  CountingDomain domain;
  {
    const Pin pin(bytes);
    const Region* region = register_in(domain, bytes.data(), bytes.size());
    EXPECT_EQ(region->memory().bytes.data(), bytes.data());
    EXPECT_EQ(region->memory().bytes.size(), bytes.size());
    EXPECT_FALSE(area_of(bytes.data(), bytes.size() + 1));
  }
  EXPECT_FALSE(area_of(bytes.data()));
  EXPECT_EQ(domain.live_regions, 0);
}

TEST(Pin, CoversExactlyItsRangeOfHeapStackOrStaticMemory) {
  std::vector<std::byte> heap(10'001);
  std::array<std::byte, 33> stack{};
  static std::array<std::byte, 5000> fixed;
  expect_pinned_exactly(heap);
  expect_pinned_exactly(stack);
  expect_pinned_exactly(fixed);
}

TEST(Pin, ReachesTheVeryTopOfTheStack) { expect_pinned_exactly(top_of_stack(100)); }

TEST(Pin, BringsInOnlyThePagesItNeeds) {
  const std::size_t page = base::page_size();
  const base::Mapping pages = base::Mapping::anonymous(8 * page);
  ::mprotect(pages.data() + 4 * page, page, PROT_NONE);
  const Pin pin(pages.bytes().subspan(3 * page - 1, page + 1));
  EXPECT_EQ(resident_pages(pages.data(), pages.size()), 2);
}

TEST(Pin, OfAReadOnlyMappedFileCanOnlyBeSent) {
  const base::Descriptor file = base::sealed_memory_file("pinned", 64 * kib);
  const base::Mapping mapping = base::Mapping::shared(file.get(), 64 * kib, PROT_READ);
  const Pin pin(base::Bytes(mapping.bytes()));
  EXPECT_TRUE(area_of(mapping.data(), 64 * kib, read_only));
  EXPECT_FALSE(area_of(mapping.data(), 1, Access::LocalWrite));
  EXPECT_TRUE(throws_saying<std::invalid_argument>([&] { return Pin(mapping.bytes()); },
                                                   {"64 KiB", "writable"}));
}

TEST(Pin, RefusesWhatIsNotThere) {
  const base::Descriptor file = base::sealed_memory_file("short", base::page_size());
  const base::Mapping too_long =
      base::Mapping::shared(file.get(), 2 * base::page_size(), PROT_READ);
  using Refused = std::invalid_argument;
  EXPECT_TRUE(
      throws_saying<Refused>([&] { return Pin(base::Bytes(too_long.bytes())); }, {"of a file"}));
  EXPECT_TRUE(throws_saying<Refused>([] { return Pin(nullptr, 8); }, {"mapped"}));
  EXPECT_TRUE(throws_saying<Refused>([] { return Pin(top_of_stack(1).data(), 2); }, {"mapped"}));
  EXPECT_TRUE(throws_saying<Refused>([&] { return Pin(&file, SIZE_MAX); }, {"address space"}));
  EXPECT_TRUE(Pin(nullptr, 0).bytes().empty());
}

TEST(Pin, MovesWithoutLettingGo) {
  std::array<int, 4> first{};
  std::array<int, 4> second{};
  Pin pin(first);
  Pin other(second);
  other = std::move(pin);
  EXPECT_EQ(other.bytes().size(), sizeof first);
  EXPECT_TRUE(area_of(first.data()));
  EXPECT_FALSE(area_of(second.data()));
}

TEST(Pin, LosesToTheSegmentUnderIt) {
  Buffer<char> buffer(MemoryPool(), 100);
  const Pin pin(buffer, default_access | Access::RemoteAtomic);
  EXPECT_GE(area_of(buffer.data())->memory().file, 0);
  EXPECT_EQ(area_of(buffer.data(), 8, Access::RemoteAtomic)->memory().file, -1);
}

TEST(Pin, OverlappingOnesAgreeWithASearchOfThemAll) {
  std::vector<std::byte> memory(2000);
  std::mt19937_64 random(1);
  const auto some_bytes = [&](std::size_t longest) {
    return base::Bytes(memory).subspan(random() % (memory.size() - longest),
                                       1 + random() % longest);
  };
  std::vector<std::pair<Pin, Access>> pins(60);
  for (int i = 0; i < 20'000; ++i) {
    const Access given = random() % 2 == 0 ? default_access : read_only;
    pins[random() % pins.size()] = {Pin(some_bytes(200), given), given};

    const base::Bytes wanted = some_bytes(100);
    const Access access = random() % 2 == 0 ? Access::LocalRead : Access::RemoteWrite;
    const auto holds = [&](base::Bytes bytes, Access granted) {
      return !bytes.empty() && bytes.data() <= wanted.data() &&
             wanted.data() + wanted.size() <= bytes.data() + bytes.size() &&
             allows(granted, access);
    };
    const std::shared_ptr<Area> area = find_area(wanted, access);
    ASSERT_EQ(area != nullptr, std::ranges::any_of(pins, [&](const auto& pin) {
                return holds(pin.first.bytes(), pin.second);
              }));
    ASSERT_TRUE(!area || holds(area->memory().bytes, area->memory().access));
  }
}

TEST(Pin, AHundredThousandOverlappingOnesAreEachFound) {
  constexpr std::size_t count = 100'000;
  const std::vector<std::byte> memory(count + 1000);
  std::vector<Pin> pins(count);
  for (std::size_t i = 0; i < count; ++i) pins[i] = Pin(base::Bytes(memory).subspan(i, 1000));
  for (std::size_t i = 0; i < count; i += 2) pins[i] = Pin();
  for (std::size_t i = 0; i < count; ++i) {
    ASSERT_EQ(area_of(&memory[i], 1000) != nullptr, i % 2 == 1) << i;
  }
}

TEST(Pin, IsFoundWhileOtherThreadsPinAndUnpin) {
  std::vector<std::byte> memory(1000);
  const Pin steady(base::MutableBytes(memory).first(500));
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t i = 0; i < 2000; ++i) {
        const Pin passing(base::MutableBytes(memory).subspan(i % 900, 100));
        ASSERT_TRUE(find_area(passing.bytes(), default_access));
        ASSERT_TRUE(find_area(steady.bytes(), default_access));
      }
    });
  }
  for (std::jthread& thread : threads) thread.join();
}

struct CountedPoint {
  static inline std::size_t comparisons = 0;
  std::size_t value = 0;

  friend std::strong_ordering operator<=>(CountedPoint left, CountedPoint right) {
    ++comparisons;
    return left.value <=> right.value;
  }
};

TEST(IntervalIndex, ALookupAmongAHundredThousandMakesLogarithmicallyManyComparisons) {
  constexpr std::size_t count = 100'000;
  constexpr std::size_t most = 3 * 2 * 17;  // Three a level, in a tree at most 2 log n deep.
  using Shape = std::pair<std::size_t, std::size_t> (*)(std::size_t);
  const Shape staggered = [](std::size_t i) { return std::pair(i, i + count / 2); };
  const Shape nested = [](std::size_t i) { return std::pair(i, 2 * count - i); };
  const Shape same_start = [](std::size_t i) { return std::pair(std::size_t{1}, i + 2); };
  for (const Shape shape : {staggered, nested, same_start}) {
    IntervalIndex<CountedPoint, std::size_t> index;
    for (std::size_t i = 0; i < count; ++i) {
      index.insert({{shape(i).first}, {shape(i).second}, i}, i);
    }
    for (std::size_t i = 0; i < count; i += 7) {
      const auto [start, end] = shape(i);
      CountedPoint::comparisons = 0;
      ASSERT_NE(index.find_holding({start}, {end}), nullptr);
      ASSERT_LE(std::exchange(CountedPoint::comparisons, 0), most);
      ASSERT_EQ(index.find_holding({start}, {3 * count}), nullptr);
      ASSERT_LE(CountedPoint::comparisons, most);
    }
  }
}

}  // namespace
}  // namespace rdmalib::test
