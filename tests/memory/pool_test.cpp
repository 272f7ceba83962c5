#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <system_error>
#include <vector>

#include "base/os/kernel.hpp"
#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "rdmalib/memory/sizing.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

std::vector<void*> allocate_many(const MemoryPool& pool, std::size_t count, std::size_t size) {
  std::vector<void*> blocks(count);
  for (void*& block : blocks) block = pool.allocate(size);
  return blocks;
}

TEST(Pool, IsOneRegistrationUntilItMustGrow) {
  CountingDomain domain;
  const MemoryPool pool({.initial_size = 4 * mib});
  EXPECT_EQ(pool.statistics().registrations, 0);
  for (void* block : allocate_many(pool, 1024, 4 * kib)) register_in(domain, block, 4 * kib);
  EXPECT_EQ(pool.statistics().segments, 1);
  EXPECT_EQ(pool.statistics().registrations, 1);

  register_in(domain, pool.allocate(1));
  EXPECT_EQ(pool.statistics().segments, 2);
  EXPECT_EQ(pool.statistics().registrations, 2);
  EXPECT_EQ(domain.requests, 2);
}

TEST(Pool, ReusesAFreedBlock) {
  const MemoryPool pool;
  for (const std::size_t size : {std::size_t{0}, std::size_t{64}, 4 * kib, 100 * kib}) {
    void* block = pool.allocate(size);
    pool.deallocate(block, size);
    EXPECT_EQ(pool.allocate(size), block) << size;
  }
}

TEST(Pool, MergesFreedBlocksRatherThanGrow) {
  for (const std::size_t size : {std::size_t{64}, 64 * kib}) {
    const MemoryPool pool({.initial_size = mib});
    const std::vector<void*> blocks = allocate_many(pool, mib / size, size);
    for (std::size_t i = 0; i < blocks.size(); i += 2) pool.deallocate(blocks[i], size);
    for (std::size_t i = 1; i < blocks.size(); i += 2) pool.deallocate(blocks[i], size);
    EXPECT_EQ(pool.allocate(mib), blocks.front());
    EXPECT_EQ(pool.statistics().segments, 1);
  }
}

TEST(Pool, AlignsThePayloadWhateverTheHeader) {
  const MemoryPool pool;
  for (std::size_t alignment = 1; alignment <= 4 * mib; alignment *= 4) {
    for (const std::size_t header : {0U, 1U, 40U, 64U, 65U, 5000U}) {
      auto* payload = static_cast<std::byte*>(pool.allocate(100, alignment, header));
      EXPECT_EQ(base::address_of(payload) % std::max<std::size_t>(alignment, 64), 0);
      EXPECT_TRUE(area_of(payload - header, header + 100));
    }
  }
}

TEST(Pool, CountsWhatIsAllocated) {
  const MemoryPool pool({.initial_size = mib});
  void* plain = pool.allocate(100);
  void* with_header = pool.allocate(64, 8, 40);
  EXPECT_EQ(pool.statistics().allocations, 2);
  EXPECT_EQ(pool.statistics().allocated_bytes, 256);
  EXPECT_EQ(pool.statistics().segment_bytes, mib);
  pool.deallocate(plain, 100);
  pool.deallocate(with_header, 64);
  pool.deallocate(nullptr, 64);
  EXPECT_EQ(pool.statistics().allocations, 0);
  EXPECT_EQ(pool.statistics().allocated_bytes, 0);
}

TEST(Pool, TrimGivesBackOnlyEmptySegmentsAndRemembersTheirRegistrations) {
  CountingDomain domain;
  MemoryPool pool({.initial_size = mib});
  void* kept = pool.allocate(64);
  void* large = pool.allocate(8 * mib);
  register_in(domain, large);
  EXPECT_EQ(pool.trim(), 0);

  pool.deallocate(large, 8 * mib);
  EXPECT_EQ(pool.trim(), 8 * mib);
  EXPECT_FALSE(area_of(large));
  EXPECT_EQ(domain.live_regions, 0);
  EXPECT_EQ(pool.statistics().registrations, 1);

  pool.deallocate(kept, 64);
  EXPECT_EQ(pool.trim(), mib);
  EXPECT_EQ(pool.statistics().segments, 0);
  EXPECT_TRUE(area_of(pool.allocate(64)));
}

TEST(Pool, ReleasesEverythingWhenTheLastHandleGoes) {
  CountingDomain domain;
  std::optional<MemoryPool> first(std::in_place, PoolOptions{.initial_size = mib});
  auto second = std::make_unique<MemoryPool>(first->with_access(read_only));
  const std::vector<void*> blocks = allocate_many(*first, 10, mib);
  for (void* block : blocks) register_in(domain, block);

  first.reset();
  for (void* block : blocks) EXPECT_TRUE(area_of(block));
  second.reset();
  for (void* block : blocks) EXPECT_FALSE(area_of(block));
  EXPECT_EQ(domain.live_regions, 0);
}

TEST(Pool, ReleasedPagesGoBackWhileAPeerStillMapsThem) {
  MemoryPool pool({.initial_size = mib});
  void* block = pool.allocate(mib);
  std::memset(block, 7, mib);
  const int file = area_of(block)->memory().file;
  ASSERT_EQ(base::sealed_size(file), mib);
  EXPECT_EQ(::fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), -1);
  const base::Mapping peer = base::Mapping::shared(file, mib, PROT_READ);
  EXPECT_EQ(peer.data()[mib - 1], std::byte{7});
  EXPECT_EQ(resident_pages(peer.data(), mib), mib / base::page_size());

  pool.deallocate(block, mib);
  pool.trim();
  EXPECT_EQ(resident_pages(peer.data(), mib), 0);
}

TEST(Pool, KeepsItsBookkeepingOutOfTheSegment) {
  const MemoryPool pool({.initial_size = mib});
  for (void* block : allocate_many(pool, 100, 1000)) pool.deallocate(block, 1000);
  auto* payload = static_cast<std::byte*>(pool.allocate(100, 64, 40));
  const base::MutableBytes segment = area_of(payload)->memory().bytes;
  EXPECT_EQ(resident_pages(segment.data(), segment.size()), 0);

  std::memset(segment.data(), 0xFF, segment.size());
  pool.deallocate(payload, 100);
  EXPECT_EQ(pool.allocate(mib), segment.data());
}

TEST(Pool, HandlesAreEqualByPoolAndAccess) {
  const MemoryPool pool;
  EXPECT_EQ(pool, MemoryPool(pool));
  EXPECT_NE(pool, MemoryPool());
  EXPECT_EQ(pool, pool.with_access(default_access));
  EXPECT_NE(pool, pool.with_access(read_only));
  EXPECT_EQ(pool.with_access(Access::RemoteWrite),
            pool.with_access(Access::RemoteWrite | Access::LocalWrite));
}

TEST(Pool, EachAccessHasSegmentsOfItsOwnUnderOneLimit) {
  const MemoryPool pool({.initial_size = mib, .limit = 2 * mib});
  void* writable = pool.allocate(64);
  void* readable = pool.with_access(read_only).allocate(mib);
  EXPECT_EQ(area_of(writable)->memory().access, default_access);
  EXPECT_EQ(area_of(readable)->memory().access, read_only);
  EXPECT_FALSE(area_of(readable, 1, Access::RemoteWrite));
  EXPECT_THROW(static_cast<void>(pool.allocate(mib)), OutOfMemory);
}

TEST(Pool, HoldsASingleBlockOfFiveGibibytes) {
  const MemoryPool pool;
  auto* block = static_cast<std::byte*>(pool.allocate(5 * gib, 64, 40));
  block[0] = std::byte{1};
  block[4 * gib] = std::byte{2};
  block[5 * gib - 1] = std::byte{3};
  EXPECT_EQ(block[0], std::byte{1});
  EXPECT_TRUE(area_of(block, 5 * gib)->claim_header(block, 40));

  allocate_many(pool, 100, 64 * kib);
  EXPECT_LT(pool.statistics().segment_bytes, 5 * gib + 32 * mib);
}

TEST(Pool, SteadyUseOfAnySizeMakesNoHeapAllocation) {
  const MemoryPool pool({.initial_size = 64 * mib});
  pool.deallocate(pool.allocate(1), 1);
  const std::size_t before = heap_allocations();
  for (std::size_t size = 0; size < 16 * mib; size += 1 + size / 100) {
    for (const std::size_t alignment : {16U, 4096U}) {
      void* input = pool.allocate(size, alignment, 40);
      void* output = pool.allocate(size * 2, alignment);
      pool.deallocate(input, size);
      pool.deallocate(output, size * 2);
    }
  }
  EXPECT_EQ(heap_allocations(), before);
}

TEST(Pool, FreeingNeverAllocates) {
  const MemoryPool pool;
  const std::vector<void*> blocks = allocate_many(pool, 5000, 10'000);
  const std::size_t before = heap_allocations();
  for (std::size_t i = 0; i < blocks.size(); i += 2) pool.deallocate(blocks[i], 10'000);
  EXPECT_EQ(heap_allocations(), before);
}

TEST(PoolGrowth, NeedsFewSegmentsForManyBlocks) {
  for (const std::size_t size : {4 * kib, 3 * mib}) {
    const MemoryPool pool;
    allocate_many(pool, 256 * mib / size, size);
    EXPECT_LT(pool.statistics().segments, 32);
    EXPECT_LT(pool.statistics().segment_bytes, 400 * mib);
  }
}

TEST(PoolGrowth, StaysWithinEightMebibytesOfLockedMemoryForSevenOfData) {
  const PoolOptions options = with_defaults({.initial_size = mib});
  for (const std::size_t size : {std::size_t{64}, 4 * kib, 100 * kib, mib}) {
    PoolUsage held{.bytes = mib, .segments = 1};
    for (std::size_t blocks = mib / size; blocks * size < 7 * mib; ++held.segments) {
      const std::size_t next = next_segment_size({size, 64, 0}, held, options, 8 * mib);
      held.bytes += next;
      blocks += next / size;
    }
    EXPECT_LE(held.bytes, 7 * mib + 512 * kib) << size;
  }
}

TEST(PoolGrowth, DoesNotKeepOutgrownSegmentsPinned) {
  CountingDomain domain;
  domain.lockable = 8 * mib;
  const MemoryPool pool({.initial_size = mib});
  for (std::size_t size = 64 * kib; size <= 7 * mib; size += 64 * kib) {
    void* block = pool.allocate(size);
    ASSERT_NO_THROW(register_in(domain, block, size)) << size;
    pool.deallocate(block, size);
  }
}

TEST(PoolGrowth, PutsNoSmallBlockInTheScrapBehindALargeOne) {
  const MemoryPool pool({.initial_size = mib});
  void* large = pool.allocate(16 * mib + 100);
  EXPECT_NE(area_of(pool.allocate(100)), area_of(large));
}

TEST(PoolLimits, ASegmentThatIsTooLargeToPinServesNoLaterBlock) {
  CountingDomain domain;
  domain.lockable = 8 * mib;
  const MemoryPool pool({.initial_size = 64 * mib});
  void* unlucky = pool.allocate(100);
  void* freed_before = pool.allocate(100);
  void* freed_after = pool.allocate(100);
  pool.deallocate(freed_before, 100);
  EXPECT_THROW(register_in(domain, unlucky), OutOfMemory);
  EXPECT_NO_THROW(register_in(domain, pool.allocate(100)));
  pool.deallocate(freed_after, 100);
  EXPECT_NO_THROW(register_in(domain, pool.allocate(100)));

  pool.deallocate(unlucky, 100);
  for (void* block : allocate_many(pool, 6, mib)) EXPECT_NO_THROW(register_in(domain, block));
  EXPECT_LE(pool.statistics().segment_bytes, 8 * mib) << "the empty segment was kept";
}

TEST(PoolLimits, ASegmentThatIsTooLargeToPinStillServesWhenTheLimitAllowsNoOther) {
  CountingDomain domain;
  domain.lockable = 8 * mib;
  const MemoryPool pool({.initial_size = 64 * mib, .limit = 64 * mib});
  void* first = pool.allocate(100);
  EXPECT_THROW(register_in(domain, first), OutOfMemory);
  EXPECT_EQ(area_of(pool.allocate(100)), area_of(first));
}

TEST(PoolLimits, TheErrorNamesTheLimitItsValueAndTheSizeAndThePoolLivesOn) {
  const MemoryPool pool({.initial_size = mib, .limit = 4 * mib});
  void* held = pool.allocate(2 * mib);
  EXPECT_TRUE(throws_saying<OutOfMemory>([&] { return pool.allocate(3 * mib); },
                                         {"allocate 3 MiB", "pool's limit is 4 MiB"}));
  pool.deallocate(held, 2 * mib);
  EXPECT_TRUE(area_of(pool.allocate(4 * mib), 4 * mib));
  EXPECT_EQ(pool.statistics().segment_bytes, 4 * mib);
}

TEST(PoolLimits, SizesThatWouldWrapAreRefused) {
  const MemoryPool pool;
  for (const std::size_t size : {SIZE_MAX, SIZE_MAX - 63, SIZE_MAX / 2, SIZE_MAX / 8, gib << 20}) {
    EXPECT_THROW(static_cast<void>(pool.allocate(size, 4096, 64)), OutOfMemory) << size;
    EXPECT_THROW(MemoryPool({.initial_size = size}), OutOfMemory) << size;
  }
  EXPECT_THROW(static_cast<void>(pool.allocate(1, SIZE_MAX / 2 + 1)), OutOfMemory);
  EXPECT_TRUE(area_of(pool.allocate(1)));
  EXPECT_TRUE(area_of(MemoryPool({.limit = SIZE_MAX}).allocate(2 * mib)));
}

TEST(PoolLimits, TheSystemsLimitsAreNamedToo) {
  const MemoryPool pool({.initial_size = mib});
  const auto grow = [&] { return pool.allocate(2 * mib); };
  EXPECT_TRUE(throws_saying<OutOfMemory>([&] { return pool.allocate(gib << 20); },
                                         {"1 PiB", "this machine's memory"}));
  const auto under = [&](int resource, rlim_t value) {
    return [&grow, resource, value] {
      const ScopedLimit limit(resource, value);
      return grow();
    };
  };
  EXPECT_TRUE(throws_saying<OutOfMemory>(under(RLIMIT_FSIZE, mib), {"2 MiB", "limit is 1 MiB"}));
  EXPECT_TRUE(throws_saying<OutOfMemory>(under(RLIMIT_NOFILE, 3), {"2 MiB", "file limit is 3"}));
  EXPECT_TRUE(area_of(grow()));
}

TEST(PoolLimits, ArgumentsThatMakeNoSenseAreRefused) {
  const MemoryPool pool;
  using Refused = std::invalid_argument;
  EXPECT_TRUE(throws_saying<Refused>([&] { return pool.allocate(1, 0); }, {"power of two"}));
  EXPECT_TRUE(throws_saying<Refused>([&] { return pool.allocate(1, 48); }, {"48"}));
  EXPECT_TRUE(throws_saying<Refused>([&] { return pool.allocate(1, 8, SIZE_MAX); }, {"header"}));
  EXPECT_TRUE(throws_saying<Refused>([] { return MemoryPool({.initial_size = 9, .limit = 8}); },
                                     {"9 bytes", "8 bytes"}));
}

class DefaultPoolSize : public testing::Test {
 protected:
  void SetUp() override { ::unsetenv("RFAAS_POOL_SIZE"); }
  void TearDown() override { ::unsetenv("RFAAS_POOL_SIZE"); }

  static std::size_t size_with(const char* setting, const PoolOptions& options = {}) {
    ::setenv("RFAAS_POOL_SIZE", setting, 1);
    return MemoryPool(options).statistics().segment_bytes;
  }
};

TEST_F(DefaultPoolSize, IsOneMebibyteOrTheLimit) {
  EXPECT_EQ(MemoryPool().statistics().segment_bytes, mib);
  EXPECT_EQ(MemoryPool({.limit = 128 * kib}).statistics().segment_bytes, 128 * kib);
}

TEST_F(DefaultPoolSize, ComesFromTheEnvironmentUnlessTheOptionsGiveOne) {
  EXPECT_EQ(size_with("64MiB"), 64 * mib);
  EXPECT_EQ(size_with("0xFFF"), base::page_size());
  EXPECT_EQ(size_with(""), mib);
  EXPECT_EQ(size_with("64MiB", {.initial_size = 2 * mib}), 2 * mib);
  EXPECT_TRUE(throws_saying<std::invalid_argument>([] { return size_with("lots"); },
                                                   {"RFAAS_POOL_SIZE", "'lots'"}));
}

TEST(ParseSize, ReadsEverySpelling) {
  EXPECT_EQ(base::parse_size("0"), 0);
  EXPECT_EQ(base::parse_size("4095"), 4095);
  EXPECT_EQ(base::parse_size("010"), 10);
  EXPECT_EQ(base::parse_size("0xFFF"), 4095);
  EXPECT_EQ(base::parse_size("0x1B"), 27);
  EXPECT_EQ(base::parse_size("12B"), 12);
  EXPECT_EQ(base::parse_size("4k"), 4 * kib);
  EXPECT_EQ(base::parse_size("1MiB"), mib);
  EXPECT_EQ(base::parse_size("5 GB"), 5 * gib);
  EXPECT_EQ(base::parse_size("18446744073709551615"), UINT64_MAX);
}

TEST(ParseSize, RefusesAnythingElse) {
  for (const char* text : {"", "k", "-1", "+1", " 1", "1 ", "1.5M", "0x", "0x1k", "1x", "1kk",
                           "1iB", "18446744073709551616", "16777216T"}) {
    EXPECT_TRUE(
        throws_saying<std::invalid_argument>([&] { return base::parse_size(text); }, {text}));
  }
}

}  // namespace
}  // namespace rdmalib::test
