// The back end on devices that offer less, and what it asks of them.

#include "tests/verbs/rig.hpp"

namespace rdmalib::test {
namespace {

Backend strict(const std::string& name, verbs::test::Profile profile) {
  profile.max_msg_sz = std::min(profile.max_msg_sz, 1U << 20);  // The suite goes past this limit.
  return {name,
          TransportKind::Verbs,
          rdma_address,
          [profile] { return std::make_shared<verbs::test::StrictCard>(profile); },
          {.settings = {{"verbs_connect", profile.infiniband ? "direct" : "auto"}}},
          profile.infiniband};
}

INSTANTIATE_TEST_SUITE_P(
    Verbs, Conformance,
    testing::Values(strict("no_inline", {.max_inline = 0}),
                    strict("no_immediates", {.max_inline = 64, .max_sge_rd = 1, .iwarp = true}),
                    strict("no_atomics", {.max_rd_atom = 1, .atomics = false}),
                    strict("one_scatter_entry", {.max_sge = 1, .thread_domains = 3}),
                    strict("by_lid", {.infiniband = true}),
                    strict("small_messages", {.max_msg_sz = 8192}),
                    strict("small_send_queue", {.max_send_wr = 4, .max_qp_wr = ring_slots + 1})),
    backend_name);

}  // namespace
}  // namespace rdmalib::test

namespace rdmalib::verbs::test {
namespace {

/// Pieces of 100 bytes with gaps between them.
std::vector<Piece> scatter(const Buffer& buffer, std::size_t count) {
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < count; ++i) pieces.push_back(buffer.piece(200 * i, 100));
  return pieces;
}

std::vector<std::byte> joined(std::span<const Piece> pieces) {
  std::vector<std::byte> bytes(checked_size(pieces, Access::LocalRead));
  gather(bytes.data(), pieces);
  return bytes;
}

/// What the client asks of the device to start an operation and finish it.
Counts cost_of(const Rig& rig, const std::function<Ticket()>& start) {
  StrictCard::take_counts();
  rig.pair.finish(rig.client(), start());
  return StrictCard::take_counts();
}

Counts cost_of_message(const Rig& rig, std::size_t size) {
  const auto body = pattern(size - head_size, size);
  StrictCard::take_counts();
  rig.client().send(head_of(size), body);
  EXPECT_TRUE(same(rig.pair.receive(rig.server()).subspan(head_size), body)) << size;
  return StrictCard::take_counts();
}

TEST(VerbsLimits, AMessageGoesInlineUpToTheSizeThatWasGranted) {
  for (const bool iwarp : {false, true}) {
    const Rig rig({.max_inline = 100, .iwarp = iwarp});
    const std::size_t limit = rig.client().traits().inline_size;
    EXPECT_EQ(limit, iwarp ? 88U : 96U);
    EXPECT_EQ(cost_of_message(rig, limit - 1).inlined, 1U);
    EXPECT_EQ(cost_of_message(rig, limit).inlined, 1U);
    EXPECT_EQ(cost_of_message(rig, limit + 1).inlined, 0U);
  }
}

TEST(VerbsLimits, TransfersAndMessagesAreSplitOnlyPastTheMessageLimit) {
  constexpr std::size_t limit = 1024;
  const Rig rig({.max_msg_sz = limit});
  const Buffer remote(rig.server(), 2 * limit, 0);
  const RemoteAddress start = rig.pair.share(rig.server(), remote);
  for (const std::size_t size : {limit - 1, limit, limit + 1}) {
    const std::uint64_t expected = size > limit ? 2 : 1;
    const Buffer from(rig.client(), size, size);
    const Buffer back(rig.client(), size, 0);
    EXPECT_EQ(
        cost_of(rig, [&] { return rig.client().write(from.whole(), start, nullptr); }).requests,
        expected);
    EXPECT_EQ(cost_of(rig, [&] { return rig.client().read(back.whole(), start); }).requests,
              expected);
    EXPECT_TRUE(same(back.bytes, from.bytes));
    EXPECT_EQ(cost_of_message(rig, size).requests, expected);
  }
}

TEST(VerbsLimits, PiecesPastTheScatterLimitsAreSplitOrPacked) {
  const Rig rig({.max_inline = 0, .max_sge = 4, .max_sge_rd = 3});
  const Buffer remote(rig.server(), 1000, 0);
  const RemoteAddress start = rig.pair.share(rig.server(), remote);
  for (std::size_t count = 2; count <= 5; ++count) {
    const Buffer source(rig.client(), 1000, count);
    const Buffer sink(rig.client(), 1000, 0);
    const auto from = scatter(source, count);
    const auto back = scatter(sink, count);
    EXPECT_EQ(cost_of(rig, [&] { return rig.client().write(from, start, nullptr); }).requests,
              count > 4 ? 2U : 1U);
    EXPECT_EQ(cost_of(rig, [&] { return rig.client().read(back, start); }).requests,
              count > 3 ? 2U : 1U);
    EXPECT_TRUE(same(joined(back), joined(from)));
    EXPECT_EQ(cost_of(rig, [&] { return rig.client().send(from); }).requests, 1U);
    EXPECT_TRUE(same(rig.pair.receive(rig.server()), joined(from)));
  }
}

TEST(VerbsLimits, QueuesMustHoldOneMoreThanTheRing) {
  {
    const StrictCard card({.max_qp_wr = ring_slots});
    const auto listener = open_listener();
    EXPECT_EQ(failure_of([&] {
                rdmalib::connect(listener->endpoint(), token, base::after(hang_timeout));
              }),
              Cause::Unavailable);
  }
  for (const int depth : {int{ring_slots} + 1, int{ring_slots} + 2}) {
    const Rig rig({.max_qp_wr = depth});
    for (std::uint64_t sent = 0, taken = 0; taken < 4 * ring_slots; ++taken) {
      for (; sent < taken + ring_slots; ++sent) rig.client().send(head_of(sent), {});
      ASSERT_EQ(number_of(rig.pair.receive(rig.server())), taken);
    }
  }
}

TEST(VerbsLimits, ADeviceWithEveryLimitAtOnceStillMovesTheMostPieces) {
  const Rig rig({.max_inline = 0,
                 .max_send_wr = 2,
                 .max_qp_wr = ring_slots + 1,
                 .max_sge = 1,
                 .max_rd_atom = 1,
                 .max_msg_sz = 64,
                 .atomics = false,
                 .iwarp = true});
  const Buffer source(rig.client(), 200 * max_pieces, 1);
  const Buffer sink(rig.client(), 200 * max_pieces, 2);
  const Buffer remote(rig.server(), 100 * max_pieces, 3);
  const RemoteAddress start = rig.pair.share(rig.server(), remote);
  const auto from = scatter(source, max_pieces);
  const auto back = scatter(sink, max_pieces);
  const Head notice = head_of(1);
  rig.client().write(from, start, &notice);
  rig.client().send(from);
  rig.pair.finish(rig.client(), rig.client().read(back, start));
  EXPECT_TRUE(same(rig.pair.receive(rig.server()), notice));
  EXPECT_TRUE(same(rig.pair.receive(rig.server()), joined(from)));
  EXPECT_TRUE(same(joined(back), joined(from)));
}

TEST(VerbsLimits, ASplitWriteThatOverrunsItsRegionChangesNothing) {
  const Rig rig({.max_msg_sz = 1024});
  const Buffer from(rig.client(), 4096, 1);
  const Buffer to(rig.server(), 4095, 2);
  const RemoteAddress start = rig.pair.share(rig.server(), to);
  EXPECT_EQ(rig.pair.client_failure([&] { rig.client().write(from.whole(), start, nullptr); }),
            Cause::AccessDenied);
  await_failure(rig.server());
  EXPECT_TRUE(to.unchanged());
}

TEST(VerbsCost, SmallMessagesTakeOneRequestEachAndFewCompletionsOrReposts) {
  const Rig rig;
  StrictCard::take_counts();
  constexpr std::uint64_t messages = 320;
  for (std::uint64_t i = 0; i < messages; ++i) {
    rig.client().send(head_of(i), pattern(8, i));
    rig.pair.receive(rig.server());
    rig.client().poll();
  }
  const Counts counts = StrictCard::take_counts();
  EXPECT_EQ(counts.requests, messages);
  EXPECT_EQ(counts.inlined, messages);
  EXPECT_EQ(counts.signalled, messages / 16);
  EXPECT_LE(counts.receive_batches, messages / 16);
}

TEST(VerbsCost, AWriteAndItsNoticeRingOneDoorbellForOneCompletion) {
  for (const bool iwarp : {false, true}) {
    const Rig rig({.iwarp = iwarp});
    const Buffer from(rig.client(), 10000, 1);
    const Buffer to(rig.server(), 10000, 2);
    const RemoteAddress start = rig.pair.share(rig.server(), to);
    const Head notice{};
    const Counts counts =
        cost_of(rig, [&] { return rig.client().write(from.whole(), start, &notice); });
    EXPECT_EQ(counts.doorbells, 1U);
    EXPECT_EQ(counts.signalled, 1U);
  }
}

TEST(VerbsCost, OnlyWhatFollowsAnUnfinishedReadIsFenced) {
  const Rig rig;
  const Buffer from(rig.client(), 100000, 1);
  const Buffer back(rig.client(), 100000, 2);
  const Buffer remote(rig.server(), 100000, 3);
  const RemoteAddress start = rig.pair.share(rig.server(), remote);
  const auto write = [&] { return rig.client().write(from.whole(), start, nullptr); };
  const auto read_send_and_write = [&] {
    rig.client().read(back.whole(), start);
    rig.client().send({}, {});
    return write();
  };
  EXPECT_EQ(cost_of(rig, read_send_and_write).fenced, 2U);
  EXPECT_TRUE(same(back.bytes, pattern(100000, 3)));
  EXPECT_EQ(cost_of(rig, write).fenced, 0U);
}

TEST(VerbsCost, TwoEndsShareOneProtectionDomainAndPinLittle) {
  const Rig rig;
  const Counts counts = StrictCard::take_counts();
  EXPECT_EQ(counts.protection_domains, 1U);
  EXPECT_LE(counts.pinned_bytes / 2, 520U << 10);
}

}  // namespace
}  // namespace rdmalib::verbs::test
