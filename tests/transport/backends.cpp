#include "rdmalib/transport/backend.hpp"
#include "tests/transport/allocations.hpp"
#include "tests/transport/conformance.hpp"

namespace rdmalib::test {
namespace {

auto backends() {
  std::vector<Backend> all{shm_backend(),
                           {"verbs", TransportKind::Verbs, rdma_address},
                           {"verbs_direct",
                            TransportKind::Verbs,
                            rdma_address,
                            {},
                            {.settings = {{"verbs_connect", "direct"}}}}};
  // Any back end that needs no card is tested on loopback. Fabric has a suite of its own.
  for (const rdmalib::Backend& backend : rdmalib::backends()) {
    if (backend.needs != rdmalib::Backend::Needs::Nothing) continue;
    all.push_back({std::string(backend.name), backend.kind, tcp_backend().address});
  }
  return testing::ValuesIn(all);
}

/// Apart from the conformance suite, because a strict device profile allocates.
class WarmConnection : public Conformance {};

TEST_P(WarmConnection, AllocatesNothing) {
  const Pair pair = connected();
  Connection& client = *pair.client;
  Connection& server = *pair.server;
  const Buffer local(client, 1000, 1);
  const Buffer remote(server, 1000, 2);
  const RemoteAddress start = pair.share(server, remote);
  const Head head = head_of(1);
  const auto round = [&] {
    server.expose(*remote.region);
    server.arm();
    client.send(head, local.bytes);
    client.send(local.whole());
    client.write(local.whole(), start, &head);
    client.view(start, 8, Access::RemoteRead);
    const Ticket ticket = client.read(local.whole(), start);
    for (int i = 0; i < 3; ++i) {
      while (server.poll().empty()) server.sleep(base::never);
    }
    while (!client.completed(ticket)) server.poll();
  };
  for (int i = 0; i < 10; ++i) round();
  const std::size_t before = allocations();
  ASSERT_GT(before, 0U);
  for (int i = 0; i < 200; ++i) round();
  EXPECT_EQ(allocations(), before);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Transport, Conformance, backends(), backend_name);
INSTANTIATE_TEST_SUITE_P(Transport, WarmConnection, backends(), backend_name);

}  // namespace rdmalib::test
