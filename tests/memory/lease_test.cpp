#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "rdmalib/memory/implied_access.hpp"
#include "rfaas/rfaas.hpp"
#include "tests/memory/support.hpp"
#include "tests/support/folder.hpp"

namespace rdmalib::test {
namespace {

using rfaas::RdmaAllocator;
using rfaas::RdmaInfo;
using rfaas::Transport;

template <class T>
using Vector = std::vector<T, RdmaAllocator<T>>;

class WithALease : public testing::TestWithParam<Transport> {
 protected:
  [[nodiscard]] rfaas::Lease new_lease() const {
    return client->lease({.library = rfaas::test::library("functions"), .transport = GetParam()});
  }

  void echo(const rfaas::Input& in, const rfaas::Output& out) const {
    lease->function("echo").execute(in, out);
  }

  std::optional<rfaas::Client> client = rfaas::Client::local({.local_cores = 1});
  std::optional<rfaas::Lease> lease = new_lease();
};

INSTANTIATE_TEST_SUITE_P(Each, WithALease,
                         testing::Values(Transport::Shm, Transport::Tcp, Transport::Verbs),
                         [](const auto& each) { return std::string(to_string(each.param)); });

TEST_P(WithALease, AllocatorsFromTheClientTheLeaseAndTheirPoolAreEqual) {
  const RdmaAllocator<int> allocator{*client};
  EXPECT_TRUE(allocator == RdmaAllocator<int>{*lease});
  EXPECT_TRUE(allocator == RdmaAllocator<int>{client->pool()});
  EXPECT_TRUE(allocator == RdmaAllocator<int>(RdmaInfo(*lease, default_access, 64)));
  EXPECT_TRUE(allocator != RdmaAllocator<int>(RdmaInfo(*lease, read_only)));
}

TEST_P(WithALease, AnyAccessCanBeAskedOfAClientAndCallsWorkWithIt) {
  const Access widest = default_access | Access::RemoteAtomic;
  for (const Access access : {Access::LocalRead, read_only, Access::RemoteWrite, widest}) {
    const RdmaInfo info(*client, access, rfaas::call_header_size);
    const Vector<int> in(5000, 7, info);
    Vector<int> out(in.size(), info);
    echo(in, out);
    EXPECT_TRUE(out == in) << to_string(access);
    EXPECT_EQ(area_of(out.data(), 1, access)->memory().access, with_implied(access));
  }
}

TEST_P(WithALease, AContainerOutlivesItsLeaseAndClientAndServesTheNextOnes) {
  Vector<int> in(5000, RdmaAllocator<int>{*lease});
  Vector<int> out(in.size(), RdmaAllocator<int>{*client});
  std::iota(in.begin(), in.end(), 0);
  echo(in, out);
  lease.reset();
  client.reset();
  EXPECT_EQ(out.back(), 4999);
  out.assign(500'000, -1);

  client = rfaas::Client::local({.local_cores = 1});
  lease = new_lease();
  echo(in, std::span(out).last(in.size()));
  EXPECT_EQ(out.back(), 4999);
}

TEST_P(WithALease, AGrowingVectorOfBuffersIsSentWithOneRegistration) {
  const MemoryPool pool({.initial_size = mib});
  Vector<Buffer<char>> buffers(RdmaInfo(pool, default_access, rfaas::call_header_size));
  Buffer<char> out(pool, 4 * kib);
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    std::ranges::fill(buffers.emplace_back(out.size()), letter);
    for (const Buffer<char>* sent : {&buffers.front(), &buffers.back()}) {
      echo(*sent, out);
      ASSERT_TRUE(std::ranges::equal(out, *sent));
    }
  }
  EXPECT_EQ(out[0], 'z');
  EXPECT_EQ(pool.statistics().registrations, 1);
}

TEST_P(WithALease, PinnedMemoryIsRegisteredOnceExceptOnShmWhereItIsStaged) {
  std::array<int, 10'000> stack{};
  std::vector<int> heap(stack.size());
  std::iota(stack.begin(), stack.end(), 1);
  const Pin in(std::as_const(stack));
  const Pin out(heap);
  for (int i = 0; i < 3; ++i) echo(stack, heap);
  EXPECT_TRUE(std::ranges::equal(heap, stack));

  const bool staged = GetParam() == Transport::Shm;
  EXPECT_EQ(area_of(stack.data())->registrations(), staged ? 0 : 1);
  EXPECT_EQ(area_of(heap.data())->registrations(), staged ? 0 : 1);
  EXPECT_EQ(lease->pool().statistics().registrations, staged ? 1 : 0);
}

}  // namespace
}  // namespace rdmalib::test
