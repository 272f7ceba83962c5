// One-sided access to a peer's memory.

#include <limits>

#include "tests/transport/conformance.hpp"

namespace rdmalib::test {
namespace {

constexpr std::size_t small = 256;

/// Something that the client does between a local piece and the server's memory.
struct Operation {
  const char* name;
  Access remote_flag;
  std::function<Ticket(Connection&, const Piece&, RemoteAddress)> start;
};

std::vector<Operation> operations(const Traits& traits) {
  std::vector<Operation> all{
      {"write", Access::RemoteWrite,
       [](auto& end, auto& piece, auto at) { return end.write({&piece, 1}, at, nullptr); }},
      {"read", Access::RemoteRead,
       [](auto& end, auto& piece, auto at) { return end.read({&piece, 1}, at); }}};
  if (!traits.has_atomics) return all;
  all.push_back({"fetch_add", Access::RemoteAtomic,
                 [](auto& end, auto& piece, auto at) { return end.fetch_add(piece, at, 1); }});
  all.push_back({"compare_swap", Access::RemoteAtomic, [](auto& end, auto& piece, auto at) {
                   return end.compare_swap(piece, at, number_of(pattern(8, 2)), 0);
                 }});
  return all;
}

Access without(Access flag) {
  return static_cast<Access>(static_cast<unsigned>(all_access) & ~static_cast<unsigned>(flag));
}

/// An access of 8 bytes that would succeed, until a test spoils it.
struct Attempt {
  Attempt(Pair connection, Access remote_access, Access local_access = all_access)
      : pair(std::move(connection)),
        local(*pair.client, small, 1, local_access),
        remote(*pair.server, small, 2, remote_access),
        piece(local.piece(0, 8)),
        at(pair.share(*pair.server, remote)) {}

  void expect_denied(const Operation& operation) const {
    SCOPED_TRACE(operation.name);
    EXPECT_EQ(pair.client_failure([&] { operation.start(*pair.client, piece, at); }),
              Cause::AccessDenied);
    EXPECT_TRUE(local.unchanged());
    EXPECT_TRUE(remote.unchanged());
  }

  Pair pair;
  Buffer local;
  Buffer remote;
  Piece piece;
  RemoteAddress at;
};

TEST_P(Conformance, WritesAndReadsOfEverySizeMoveExactlyTheirBytes) {
  const Pair pair = connected();
  std::vector<std::size_t> sizes{1, 8, 4095, max_body_size + 1, 100000};
  if (const std::size_t limit = pair.client->traits().max_transfer; limit != 0) {
    // A card's limit can be gigabytes; the strict device profiles have small ones.
    if (limit <= 64 << 20) sizes.insert(sizes.end(), {limit - 1, limit, limit + 1});
  }
  for (const std::size_t size : sizes) {
    const Buffer from(*pair.client, size, 1);
    const Buffer back(*pair.client, size, 2);
    const Buffer to(*pair.server, size + 6, 3);
    const RemoteAddress start = pair.share(*pair.server, to) + 3;
    const Head notice = head_of(size);
    pair.client->write(from.whole(), start, &notice);
    EXPECT_TRUE(same(pair.receive(*pair.server), notice));
    auto expected = pattern(size + 6, 3);
    std::ranges::copy(from.bytes, &expected[3]);
    EXPECT_TRUE(same(to.bytes, expected)) << size;
    pair.finish(*pair.client, pair.client->read(back.whole(), start));
    EXPECT_TRUE(same(back.bytes, from.bytes)) << size;
  }
}

TEST_P(Conformance, BothEndsWriteAndThenRead64MiBAtOnce) {
  const Pair pair = connected();
  const std::size_t size = 64 << 20;
  const Buffer client_own(*pair.client, size, 1);
  const Buffer server_own(*pair.server, size, 2);
  const Buffer client_copy(*pair.client, size, 3);
  const Buffer server_copy(*pair.server, size, 4);
  const RemoteAddress at_client = pair.share(*pair.client, client_copy);
  const RemoteAddress at_server = pair.share(*pair.server, server_copy);
  const Head notice = head_of(1);
  const Ticket client_write = pair.client->write(client_own.whole(), at_server, &notice);
  const Ticket server_write = pair.server->write(server_own.whole(), at_client, &notice);
  pair.receive(*pair.server);
  EXPECT_TRUE(same(server_copy.bytes, client_own.bytes));
  pair.receive(*pair.client);
  EXPECT_TRUE(same(client_copy.bytes, server_own.bytes));
  pair.finish(*pair.client, client_write);
  pair.finish(*pair.server, server_write);

  std::memset(client_own.bytes.data(), 0, size);
  std::memset(server_own.bytes.data(), 0, size);
  const Ticket client_read = pair.client->read(client_own.whole(), at_server);
  pair.finish(*pair.server, pair.server->read(server_own.whole(), at_client));
  pair.finish(*pair.client, client_read);
  EXPECT_TRUE(same(client_own.bytes, server_copy.bytes));
  EXPECT_TRUE(same(server_own.bytes, client_copy.bytes));
}

TEST_P(Conformance, PiecesAreGatheredAndScatteredInTheirOrder) {
  const Pair pair = connected();
  for (const std::size_t count : {std::size_t{1}, std::size_t{2}, max_pieces - 1, max_pieces}) {
    const Buffer from(*pair.client, count * small, 1);
    const Buffer back(*pair.client, count * small, 2);
    const Buffer to(*pair.server, count * small, 3);
    std::vector<Piece> gathered;
    std::vector<Piece> scattered;
    std::vector<std::byte> written;
    auto read_back = pattern(count * small, 2);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t at = (count - 1 - i) * small;
      const std::size_t size = i % 5 == 2 ? 0 : 100 + i;
      gathered.push_back(size == 0 ? Piece{} : from.piece(at, size));
      scattered.push_back(back.piece(at, size));
      std::ranges::copy(from.bytes.subspan(at, size), std::back_inserter(written));
      std::ranges::copy(from.bytes.subspan(at, size), &read_back[at]);
    }
    const RemoteAddress start = pair.share(*pair.server, to);
    pair.client->write(gathered, start, nullptr);
    pair.finish(*pair.client, pair.client->read(scattered, start));
    EXPECT_TRUE(same(to.bytes.first(written.size()), written)) << count;
    EXPECT_TRUE(same(back.bytes, read_back)) << count;
  }
}

TEST_P(Conformance, OnePieceTooManyIsRefusedAndTheConnectionLives) {
  const Attempt attempt(connected(), all_access);
  Connection& client = *attempt.pair.client;
  const std::vector pieces(max_pieces + 1, attempt.local.piece(0, 1));
  EXPECT_THROW(client.write(pieces, attempt.at, nullptr), std::logic_error);
  EXPECT_THROW(client.read(pieces, attempt.at), std::logic_error);
  attempt.pair.finish(client, client.read(attempt.local.whole(), attempt.at));
  EXPECT_TRUE(same(attempt.local.bytes, pattern(small, 2)));
}

TEST_P(Conformance, AnAccessOfNoBytesNeedsNoKeyAndItsNoticeArrives) {
  const Pair pair = connected();
  const Head notice = head_of(5);
  EXPECT_TRUE(pair.client->completed({}));
  pair.finish(*pair.client, pair.client->read({}, {}));
  pair.finish(*pair.client, pair.client->write({}, {}, nullptr));
  pair.finish(*pair.client, pair.client->write(std::array{Piece{}}, {}, &notice));
  EXPECT_TRUE(same(pair.receive(*pair.server), notice));
}

TEST_P(Conformance, ManyWritesNeedNoPollingBetweenThemAndCompleteInOrder) {
  const Pair pair = connected();
  constexpr std::size_t count = 600;
  const Buffer from(*pair.client, count * small, 1);
  const Buffer to(*pair.server, count * small, 2);
  const RemoteAddress start = pair.share(*pair.server, to);
  const Head notice = head_of(1);
  std::vector<Ticket> tickets;
  for (std::size_t i = 0; i < count; ++i) {
    tickets.push_back(pair.client->write(std::array{from.piece(i * small, small)},
                                         start + i * small, i + 1 == count ? &notice : nullptr));
  }
  pair.receive(*pair.server);
  EXPECT_TRUE(same(to.bytes, from.bytes));
  pair.finish(*pair.client, tickets.back());
  for (const Ticket ticket : tickets) EXPECT_TRUE(pair.client->completed(ticket));
}

TEST_P(Conformance, AtomicsReturnTheEarlierValueOrAreRefusedWhereThereAreNone) {
  const Attempt attempt(connected(), all_access);
  Connection& client = *attempt.pair.client;
  const RemoteAddress word = attempt.at + 16;
  if (!client.traits().has_atomics) {
    EXPECT_ANY_THROW(client.fetch_add(attempt.piece, word, 1));
    return;
  }
  base::store<std::uint64_t>(&attempt.remote.bytes[16], 40);
  const auto result = [&](Ticket ticket) {
    attempt.pair.finish(client, ticket);
    return number_of(attempt.local.bytes);
  };
  constexpr std::uint64_t large = 0x0102030405060708;
  EXPECT_THROW(client.fetch_add(attempt.local.piece(0, 4), word, 1), std::logic_error);
  EXPECT_EQ(result(client.fetch_add(attempt.piece, word, 2)), 40U);
  EXPECT_EQ(result(client.compare_swap(attempt.piece, word, 41, 7)), 42U);
  EXPECT_EQ(result(client.compare_swap(attempt.piece, word, 42, large)), 42U);
  EXPECT_EQ(result(client.fetch_add(attempt.piece, word, ~std::uint64_t{0})), large);
  EXPECT_EQ(number_of(attempt.remote.bytes.subspan(16)), large - 1);
}

TEST_P(Conformance, EachOperationNeedsItsOwnRemoteFlagAndNoOther) {
  for (const Operation& operation : operations(connected().client->traits())) {
    Attempt(connected(), without(operation.remote_flag)).expect_denied(operation);
    const Attempt allowed(connected(), operation.remote_flag);
    Connection& client = *allowed.pair.client;
    operation.start(client, allowed.piece, allowed.at);
    client.send({}, {});
    allowed.pair.receive(*allowed.pair.server);
    eventually([&] {
      client.poll();
      return !allowed.local.unchanged() || !allowed.remote.unchanged();
    });
  }
}

TEST_P(Conformance, ALocalPieceNeedsItsFlagAndMustLieInItsRegion) {
  for (const Operation& operation : operations(connected().client->traits())) {
    const bool sends = operation.remote_flag == Access::RemoteWrite;
    Attempt(connected(), all_access, sends ? Access::LocalWrite : Access::LocalRead)
        .expect_denied(operation);
    Attempt outside(connected(), all_access);
    outside.piece = outside.local.piece(small, 8);
    outside.expect_denied(operation);
  }
}

TEST_P(Conformance, AnAccessOutOfRangeFailsAndChangesNothing) {
  constexpr auto top = std::numeric_limits<std::uint64_t>::max();
  for (const Operation& operation : operations(connected().client->traits())) {
    for (const std::uint64_t offset : {small - 7, small, top - 7}) {
      Attempt attempt(connected(), all_access);
      attempt.at.address += offset;
      attempt.expect_denied(operation);
    }
    Attempt wrapping(connected(), all_access);
    wrapping.at.address = top - 7;
    wrapping.expect_denied(operation);
  }
}

TEST_P(Conformance, AMisalignedAtomicFailsAndChangesNothing) {
  for (const Operation& operation : operations(connected().client->traits())) {
    if (operation.remote_flag != Access::RemoteAtomic) continue;
    Attempt attempt(connected(), all_access);
    attempt.at.address += 4;
    attempt.expect_denied(operation);
  }
}

TEST_P(Conformance, AStaleKeyFailsEvenOnceItHasWorkedAndAnotherRegionHasTakenItsPlace) {
  for (const Operation& operation : operations(connected().client->traits())) {
    Attempt attempt(connected(), all_access);
    const Pair& pair = attempt.pair;
    const Buffer scratch(*pair.client, small, 3);
    pair.finish(*pair.client, pair.client->read(scratch.whole(), attempt.at));
    attempt.remote.region.reset();
    const Buffer successor(*pair.server, small, 4);
    pair.share(*pair.server, successor);
    attempt.expect_denied(operation);
    EXPECT_TRUE(successor.unchanged());
  }
}

TEST_P(Conformance, NothingFollowsARefusedWriteAndTheOwnerHearsOfTheEnd) {
  const Attempt attempt(connected(), all_access);
  const Pair& pair = attempt.pair;
  const Head notice = head_of(1);
  EXPECT_EQ(pair.client_failure([&] {
    pair.client->write(attempt.local.whole(), attempt.at + 1, &notice);
    pair.client->write(attempt.local.whole(), attempt.at, &notice);
  }),
            Cause::AccessDenied);
  EXPECT_TRUE(failure_of([&] { pair.receive(*pair.server); }));
  EXPECT_TRUE(attempt.remote.unchanged());
}

TEST_P(Conformance, OneRegistrationServesEveryConnectionAndOutlivesThem) {
  Pair first = connected();
  const Buffer shared(*first.server, small, 1);
  const RemoteAddress start = first.share(*first.server, shared);
  EXPECT_EQ(first.server->expose(*shared.region).key, start.key);
  first.client.reset();
  first.server.reset();

  const Pair second = connected();
  const Buffer into(*second.client, small, 2);
  const RemoteAddress again = second.share(*second.server, shared);
  second.finish(*second.client, second.client->read(into.whole(), again));
  EXPECT_TRUE(same(into.bytes, shared.bytes));
}

TEST_P(Conformance, TheTraitsSayWhetherViewsWorkAndWhetherPiecesNeedRegions) {
  const Attempt attempt(connected(), all_access);
  Connection& client = *attempt.pair.client;
  const std::byte* seen = client.view(attempt.at + 5, 10, Access::RemoteRead);
  ASSERT_EQ(seen != nullptr, client.traits().shares_memory);
  EXPECT_EQ(client.peer_process().has_value(), client.traits().shares_memory);
  EXPECT_TRUE(seen == nullptr || same({seen, 10}, attempt.remote.bytes.subspan(5, 10)));
  if (client.traits().needs_local_regions) return;
  std::vector<std::byte> loose(small);
  attempt.pair.finish(client, client.read(std::array{Piece{loose.data(), small}}, attempt.at));
  EXPECT_TRUE(same(loose, attempt.remote.bytes));
}

}  // namespace
}  // namespace rdmalib::test
