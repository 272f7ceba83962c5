// The stream of records and its credits, over a real connection.

#include <future>
#include <random>

#include "common/link/record_stream.hpp"
#include "tests/graph/graph.hpp"

namespace rfaas::test {
namespace {

struct StreamEnd {
  std::unique_ptr<rdmalib::Connection> connection;
  link::RecordStream stream{};
  std::vector<std::string> sent{};
  std::size_t received = 0;

  void add(std::string body) {
    base::copy_bytes(stream.add({.size = static_cast<std::uint32_t>(body.size())}),
                     std::as_bytes(std::span(body)).data(), body.size());
    sent.push_back(std::move(body));
  }

  void receive_from(const StreamEnd& peer) {
    for (link::Record record; stream.next(*connection, record);) {
      ASSERT_LT(received, peer.sent.size());
      ASSERT_TRUE(
          same_bytes({reinterpret_cast<const char*>(record.body.data()), record.body.size()},
                     peer.sent[received++]));
    }
  }
};

std::array<StreamEnd, 2> connected_ends(rdmalib::TransportKind kind) {
  const auto listener = rdmalib::listen(kind, "127.0.0.1");
  auto dialled = std::async(std::launch::async, [&] {
    return rdmalib::connect(listener->endpoint(), {}, base::after(hang_timeout));
  });
  auto accepted = listener->accept({}, base::after(hang_timeout));
  return {{{std::move(accepted)}, {dialled.get()}}};
}

TEST(RecordStreams, DeliverRecordsOfAnySizeInOrderWhileBothEndsOverfillTheirWindows) {
  for (const auto kind : {rdmalib::TransportKind::Shm, rdmalib::TransportKind::Tcp}) {
    auto ends = connected_ends(kind);
    std::mt19937 random(1);
    for (unsigned step = 0; step < 20'000; ++step) {
      const std::size_t side = random() % 2;
      StreamEnd& end = ends.at(side);
      if (random() % 100 == 0) {
        end.receive_from(ends.at(1 - side));
        continue;
      }
      end.add(pattern(random() % (random() % 200 == 0 ? 40'000 : 64), step));
      if (random() % 2 == 0) end.stream.flush(*end.connection, 0);
    }
    for (StreamEnd& end : ends) end.stream.flush(*end.connection, 0);
    EXPECT_TRUE(eventually([&] {
      ends[0].receive_from(ends[1]);
      ends[1].receive_from(ends[0]);
      return ends[0].received == ends[1].sent.size() && ends[1].received == ends[0].sent.size();
    }));
  }
}

}  // namespace
}  // namespace rfaas::test
