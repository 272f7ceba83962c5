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
