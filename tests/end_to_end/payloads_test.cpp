#include <cstring>
#include <numeric>
#include <set>

#include "common/wire/call.hpp"
#include "rdmalib/pin.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

using rdmalib::Buffer;

/// Every size up to the largest inline size of any device, and either side of each limit above.
std::set<std::size_t> small_sizes() {
  std::set<std::size_t> sizes;
  for (std::size_t size = 0; size <= kib + 1; ++size) sizes.insert(size);
  for (const std::size_t limit :
       {4 * kib, rdmalib::max_body_size - rdmalib::head_size, rdmalib::max_body_size, 64 * kib}) {
    sizes.insert({limit - 1, limit, limit + 1});
  }
  return sizes;
}

/// The output has one byte more than it needs, which must stay as it was.
testing::AssertionResult round_trip(const Function& echo, std::span<char> in, std::span<char> out) {
  const std::string sent = pattern(in.size(), in.size());
  sent.copy(in.data(), in.size());
  std::memset(out.data(), '?', out.size());
  const std::size_t size = echo.execute(in, out);
  if (out.back() != '?') return testing::AssertionFailure() << "it wrote past " << size;
  return same_bytes(out.first(size), sent) << " from " << echo.name();
}

void expect_round_trips(const Lease& lease, const char* function,
                        const std::set<std::size_t>& sizes) {
  const Function echo = lease.function(function);
  const std::size_t most = *sizes.rbegin();
  std::string plain_in(most, '\0');
  std::string plain_out(most + 1, '\0');
  Buffer<char> pool_in(lease.pool(), most);
  Buffer<char> pool_out(lease.pool(), most + 1);
  for (const std::size_t size : sizes) {
    ASSERT_TRUE(round_trip(echo, {plain_in.data(), size}, {plain_out.data(), size + 1})) << size;
    ASSERT_TRUE(round_trip(echo, {pool_in.data(), size}, {pool_out.data(), size + 1})) << size;
  }
}

TEST_P(EndToEnd, PayloadsAroundTheInlineAndSlotSizesComeBackByteForByte) {
  const Lease lease = lease_of("helpful");
  expect_round_trips(lease, "echo", small_sizes());
  expect_round_trips(lease, "classic_echo", small_sizes());
}

TEST_P(EndToEnd, PayloadsAroundTheLargestMessageOfSoftRoceComeBackByteForByte) {
  expect_round_trips(lease_of("helpful"), "echo", {8 * mib - 1, 8 * mib, 8 * mib + 1});
}

TEST_P(EndToEnd, SixtyFourMebibytesComeBackByteForByte) {
  expect_round_trips(lease_of("helpful"), "echo", {64 * mib});
}

TEST_P(EndToEnd, InputAndOutputSizesAreIndependent) {
  const Lease lease = lease_of("helpful");
  const std::vector<std::uint8_t> ones(mib, 1);
  EXPECT_EQ(result_of<std::uint64_t>(lease.function("sum"), ones), mib);

  std::vector<std::uint8_t> plain(2 * mib);
  Buffer<std::uint8_t> pooled(lease.pool(), 2 * mib);
  for (const std::span<std::uint8_t> out :
       {std::span<std::uint8_t>(plain), std::span<std::uint8_t>(pooled)}) {
    for (const std::uint64_t size : {0UL, 1UL, 700UL, mib}) {
      std::vector<std::uint8_t> expected(out.size(), 7);
      std::ranges::copy(expected, out.begin());
      std::iota(expected.data(), expected.data() + size, std::uint8_t{0});
      EXPECT_EQ(lease.function("generate").execute(std::span(&size, 1), out), size);
      EXPECT_TRUE(std::ranges::equal(out, expected)) << size;
    }
  }
}

TEST_P(EndToEnd, AnOutputMayBeItsOwnInput) {
  const Lease lease = lease_of("functions");
  for (const std::size_t size : {8UL, wire::copy_limit, 4 * kib, 100 * kib}) {
    const std::string sent = pattern(size);
    Buffer<char> both(lease.pool(), size);
    std::ranges::copy(sent, both.begin());
    EXPECT_EQ(lease.function("reverse").execute(both, both), size);
    EXPECT_TRUE(same_bytes(both, std::string(sent.rbegin(), sent.rend())));
  }
}

// What would dangle does not compile.
static_assert(!std::is_convertible_v<std::string, Input>);
static_assert(!std::is_convertible_v<std::array<Input, 2>, Input>);
static_assert(!std::is_convertible_v<std::string, detail::Out>);
static_assert(!std::is_convertible_v<const std::string&, detail::Out>);
static_assert(!std::is_convertible_v<std::vector<std::string_view>&, detail::In>);

TEST_P(EndToEnd, ATemporaryInputIsCopiedBeforeItEnds) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  std::string ignored(gate.input().size(), '\0');
  Future blocker = lease.function("gated").async(gate.input(), ignored);
  std::vector<std::string> outputs(2 * rdmalib::ring_slots, std::string(20 * kib, '\0'));
  std::vector<Future> calls;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    calls.push_back(lease.function("echo").async(pattern(20 * kib, i), outputs[i]));
  }
  gate.open();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    calls[i].get();
    EXPECT_TRUE(same_bytes(outputs[i], pattern(20 * kib, i)));
  }
}

/// `count` blocks of `size` bytes with gaps between them.
template <class Data>
std::vector<Data> blocks_of(std::span<char> memory, std::size_t count, std::size_t size) {
  std::vector<Data> blocks;
  for (std::size_t i = 0; i < count; ++i) blocks.emplace_back(memory.subspan(i * (size + 3), size));
  return blocks;
}

void expect_scattered_round_trip(const Function& echo, std::span<char> in, std::span<char> out,
                                 std::size_t count, std::size_t size) {
  std::ranges::copy(pattern(in.size(), size), in.begin());
  std::ranges::fill(out, '?');
  std::string expected(out.size(), '?');
  for (std::size_t at = 0; at < count * (size + 3); at += size + 3) {
    std::copy_n(&in[at], size, &expected[at]);
  }
  EXPECT_EQ(echo.execute(blocks_of<Input>(in, count, size), blocks_of<Output>(out, count, size)),
            count * size);
  EXPECT_TRUE(same_bytes(out, expected)) << count << " blocks of " << size;
}

TEST_P(EndToEnd, ScatteredPayloadsWorkBelowAtAndAboveEachLimit) {
  const Lease lease = lease_of("helpful");
  const Function echo = lease.function("echo");
  constexpr std::size_t room = 400 * kib;
  std::string plain(2 * room, '\0');
  Buffer<char> pooled(lease.pool(), 2 * room);
  for (const std::span<char> memory : {std::span<char>(plain), std::span<char>(pooled)}) {
    for (const std::size_t count :
         {1UL, 2UL, wire::max_ranges - 1, wire::max_ranges, wire::max_ranges + 1,
          rdmalib::max_pieces - 1, rdmalib::max_pieces, rdmalib::max_pieces + 1}) {
      // The largest blocks that share a slot with the list of the output's ranges.
      const std::size_t filling = (rdmalib::max_body_size - (count - 1) * wire::range_size) / count;
      for (const std::size_t size :
           {1UL, 255UL, 256UL, 257UL, filling - 1, filling, filling + 1, 10 * kib}) {
        expect_scattered_round_trip(echo, memory.first(room), memory.last(room), count, size);
      }
    }
  }
}

TEST_P(EndToEnd, AMatrixColumnAndAHaloTravelAsStridedViews) {
  const Lease lease = lease_of("functions");
  constexpr std::size_t side = 1100;
  std::vector<double> matrix(side * side);
  std::iota(matrix.begin(), matrix.end(), 0.0);
  std::vector<double> expected = matrix;
  for (std::size_t row = 0; row < side; ++row) {
    expected[row * side + 7] = matrix[row * side + 2] * matrix[row * side + 2];
  }
  lease.function("square").execute(strided(&matrix[2], side, side),
                                   strided(&matrix[7], side, side));
  EXPECT_TRUE(matrix == expected);

  const std::array<int, 12> grid{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  std::array<int, 3> first{};
  std::array<int, 9> rest{};
  lease.function("echo").execute(gather(std::span(grid).first(2), strided(&grid[2], 3, 4, 2)),
                                 scatter(first, rest));
  EXPECT_EQ(first, (std::array{0, 1, 2}));
  EXPECT_EQ(rest, (std::array{3, 6, 7, 10, 11, 0, 0, 0, 0}));
}

TEST_P(EndToEnd, PinnedHeapAndStackMemoryCanBeSent) {
  const Lease lease = lease_of("helpful");
  std::array<char, 40 * kib> stack{};
  std::string heap(stack.size() + 1, '\0');
  const rdmalib::Pin stack_pin(stack);
  const rdmalib::Pin heap_pin(heap);
  for (const std::size_t size : {kib, stack.size()}) {
    EXPECT_TRUE(round_trip(lease.function("echo"), std::span(stack).first(size), heap));
  }
}

}  // namespace
}  // namespace rfaas::test
