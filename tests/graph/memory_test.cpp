// What values hold, and for how long.

#include "tests/graph/graph.hpp"

namespace rfaas::test {
namespace {

constexpr Number eight_mib = mib;  // In numbers.

TEST_P(EndToEnd, MemoryOfValuesAndPutsCountAgainstTheLeasesMemoryUntilTheyAreDropped) {
  const Lease lease = lease_of("tasks", {.memory_mib = 64});
  std::vector<Ref<Numbers>> held;
  for (Number i = 0; i < 8; ++i) held.push_back(TASK(lease, count_from).submit(i, eight_mib));
  EXPECT_TRUE(ref_fails_with(held.back(), ErrorCode::OutOfMemory,
                             {"count_from", "limit is 64 MiB", "hold 48 MiB"}));
  EXPECT_EQ(TASK(lease, sum)(held.front()), total_of(0, eight_mib));

  const Ref<Numbers> put = lease.put(counted(0, eight_mib));
  if (GetParam() != Transport::Shm) {
    EXPECT_TRUE(ref_fails_with(TASK(lease, sum).submit(put), ErrorCode::OutOfMemory,
                               {"function sum did not get an input", "limit is 64 MiB"}));
  }
  held.clear();
  Ref<Numbers> value = put;
  for (Number i = 0; i < 24; ++i) value = TASK(lease, plus).submit(value, 1);
  EXPECT_EQ(TASK(lease, sum)(value), total_of(24, eight_mib));

  for (Number i = 1; i < 8; ++i) held.push_back(lease.put(Numbers(eight_mib)));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(lease.put(Numbers(eight_mib))); },
                         ErrorCode::OutOfMemory, {"limit is 64 MiB", "hold 64 MiB"}));
}

TEST_P(EndToEnd, MemoryThatWillCountAgainstTheLeasesMemoryHoldsBackAProducerThatRunsAhead) {
  const Lease lease =
      lease_of("tasks", {.cores = 2, .memory_mib = 128, .process_per_worker = true});
  const auto make = TASK(lease, count_from).with({.worker = 0});
  const auto accumulate = TASK(lease, accumulate_slowly).with({.worker = 1});
  constexpr Number count = eight_mib / 2;
  Ref<Number> total = lease.put(Number{0});
  for (unsigned i = 0; i < 20; ++i) total = accumulate.submit(total, make.submit(0, count));
  EXPECT_EQ(total.get(), 20 * total_of(0, count));
  for (unsigned i = 0; i < 20; ++i) total = accumulate.submit(total, counted(0, count));
  EXPECT_EQ(total.get(), 40 * total_of(0, count));
}

TEST_P(EndToEnd, MemoryOfFreedValuesCeasesToCountAgainstTheLeasesMemory) {
  const Lease lease = lease_of("tasks", {.memory_mib = 64});
  std::vector<Ref<Numbers>> kept;
  for (const Number count : Numbers{20'000, 30'000, 40'000, 50'000}) {
    std::vector<Ref<Numbers>> all;
    for (Number i = 0; i < 4 * mib / count; ++i)
      all.push_back(TASK(lease, count_from).submit(i, count));
    wait_all(all);
    for (std::size_t i = 0; i < all.size(); i += 16) kept.push_back(all[i]);
  }
  EXPECT_EQ(kept.back().get().size(), 50'000U);
  EXPECT_LT(status_figure(process_of(lease, 0), "RssShmem"), 64 * kib);
}

TEST_P(EndToEnd, MemoryForMakingValuesAgainIsBoundedByCheckpoints) {
  const Lease lease = lease_of("tasks");
  Ref<Numbers> value = TASK(lease, count_from).with({.retries = 1}).submit(0, many);
  std::size_t most = 0;
  for (Number step = 0; step < 40; ++step) {
    // Its recipe keeps what was put.
    value = TASK(lease, plus_first)
                .with({.retries = 1})
                .submit(value, lease.put(Numbers(eight_mib, 1)));
    wait_all(std::span(&value, 1));
    most = std::max(most, lease.pool().statistics().allocated_bytes);
  }
  EXPECT_LT(most, 128 * mib);
  kill_worker(lease, 0);
  EXPECT_EQ(TASK(lease, sum)(value), total_of(40, many));
}

}  // namespace
}  // namespace rfaas::test
