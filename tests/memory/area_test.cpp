#include <array>
#include <optional>
#include <thread>
#include <vector>

#include "rdmalib/buffer.hpp"
#include "rdmalib/pin.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

void on_four_threads(const std::function<void()>& body) {
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) thread = std::jthread(body);
}

TEST(Area, IsFoundForAnySpanInsideAPoolAndNoOther) {
  const MemoryPool pool({.initial_size = mib});
  const Buffer<std::byte> buffer(pool, mib);
  EXPECT_TRUE(area_of(buffer.data(), mib));
  EXPECT_TRUE(area_of(buffer.data() + 12'345, 7));
  EXPECT_FALSE(area_of(buffer.data() + 1, mib));
  EXPECT_FALSE(area_of(buffer.data(), 1, Access::RemoteAtomic));
  EXPECT_FALSE(area_of(&pool));
  EXPECT_FALSE(area_of(nullptr, 0));
}

TEST(Area, IsRegisteredOnceInEachDomainEvenByRacingThreads) {
  std::array<CountingDomain, 3> domains;
  const MemoryPool pool;
  void* block = pool.allocate(1);
  on_four_threads([&] {
    for (CountingDomain& domain : domains) EXPECT_NE(register_in(domain, block), nullptr);
  });
  for (const CountingDomain& domain : domains) EXPECT_EQ(domain.requests, 1);
  EXPECT_NE(register_in(domains[0], block), register_in(domains[1], block));
  EXPECT_EQ(pool.statistics().registrations, 3);
}

TEST(Area, TriesAgainAfterARegistrationFails) {
  CountingDomain domain;
  const MemoryPool pool;
  void* block = pool.allocate(1);
  domain.lockable = 0;
  EXPECT_THROW(register_in(domain, block), OutOfMemory);
  domain.lockable = SIZE_MAX;
  EXPECT_NE(register_in(domain, block), nullptr);
  EXPECT_EQ(pool.statistics().registrations, 1);
}

TEST(Area, RemembersARefusalButNotForALaterDomainAtTheSameAddress) {
  std::optional<CountingDomain> domain(std::in_place);
  std::array<char, 8> own{};
  const Pin pin(own);
  domain->needs_file = true;
  EXPECT_EQ(register_in(*domain, own.data()), nullptr);
  EXPECT_EQ(register_in(*domain, own.data()), nullptr);
  EXPECT_EQ(domain->requests, 1);
  domain.emplace();
  EXPECT_NE(register_in(*domain, own.data()), nullptr);
}

TEST(Area, KeepsItsPagesAndRegionsForWhoeverHoldsIt) {
  CountingDomain domain;
  std::shared_ptr<Area> area;
  char* block = nullptr;
  {
    const MemoryPool pool;
    block = static_cast<char*>(pool.allocate(1));
    *block = 'x';
    area = area_of(block);
    area->region_in(domain);
  }
  EXPECT_EQ(*block, 'x');
  EXPECT_EQ(domain.live_regions, 1);
  area.reset();
  EXPECT_EQ(domain.live_regions, 0);
}

TEST(Area, WhatACallDoesWithItAllocatesNothing) {
  CountingDomain domain;
  const MemoryPool pool;
  const Buffer<std::byte> buffer(pool, 100, 40);
  register_in(domain, buffer.data());
  const std::size_t before = heap_allocations();
  const std::shared_ptr<Area> area = area_of(buffer.data(), 100);
  EXPECT_NE(area->region_in(domain), nullptr);
  EXPECT_TRUE(area->claim_header(buffer.data(), 40));
  area->release_header(buffer.data());
  EXPECT_FALSE(area_of(&before));
  EXPECT_EQ(heap_allocations(), before);
}

TEST(HeaderRoom, CanBeClaimedOnlyAtTheStartOfAnAllocationThatHasEnough) {
  const MemoryPool pool;
  const Buffer<std::byte> plain(pool, 256);
  const Buffer<std::byte> cramped(pool, 256, 39);
  const Buffer<std::byte> roomy(pool, 256, 40);
  const std::shared_ptr<Area> area = area_of(plain.data());
  EXPECT_FALSE(area->claim_header(plain.data(), 40));
  EXPECT_FALSE(area->claim_header(cramped.data(), 40));
  EXPECT_FALSE(area->claim_header(roomy.data() + 1, 40));
  EXPECT_FALSE(area->claim_header(roomy.data() + 64, 40));
  EXPECT_FALSE(area->claim_header(std::to_address(area->memory().bytes.end()), 40));
  EXPECT_TRUE(area->claim_header(roomy.data(), 40));
  EXPECT_FALSE(area->claim_header(roomy.data(), 40));
  area->release_header(roomy.data());
  EXPECT_TRUE(area->claim_header(roomy.data(), 40));
}

TEST(HeaderRoom, GoesWithItsAllocation) {
  const MemoryPool pool;
  auto* old_payload = static_cast<std::byte*>(pool.allocate(64, 64, 64));
  pool.deallocate(old_payload, 64);
  ASSERT_EQ(pool.allocate(128), old_payload - 64);
  EXPECT_FALSE(area_of(old_payload)->claim_header(old_payload, 40));
}

TEST(HeaderRoom, HasOneClaimantAtATime) {
  const MemoryPool pool;
  Buffer<std::byte> buffer(pool, 8, 40);
  const std::shared_ptr<Area> area = area_of(buffer.data());
  std::byte* counter = buffer.header().data();
  base::store(counter, 0);
  on_four_threads([&] {
    for (int i = 0; i < 20'000; ++i) {
      while (!area->claim_header(buffer.data(), 40)) std::this_thread::yield();
      base::store(counter, base::load<int>(counter) + 1);
      area->release_header(buffer.data());
    }
  });
  EXPECT_EQ(base::load<int>(counter), 80'000);
}

}  // namespace
}  // namespace rdmalib::test
