// Choosing a provider, what loading one does to a process, and the strict provider's own checks.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "tests/fabric/rig.hpp"
#include "tests/support/process.hpp"

namespace rdmalib::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string unavailable(const std::function<void()>& action) {
  try {
    action();
  } catch (const TransportError& error) {
    if (error.cause() == Cause::Unavailable) return error.what();
  }
  return {};
}

TEST(Choosing, LeftAloneItTakesTheInterfaceOfTheAddress) {
  for (const fabric::Choice& choice :
       {fabric::Choice{}, fabric::Choice{"tcp"}, fabric::Choice{"net"}}) {
    for (const std::string address : {"127.0.0.1", "127.0.0.2"}) {
      const fabric::DomainInfo device = fabric::describe(*fabric::choose_provider(choice, address));
      // A card that has no IP address, such as EFA, suits any.
      EXPECT_TRUE(device.ip_address == loopback_ip || device.ip_address.empty()) << device.domain;
      EXPECT_NE(device.provider, "shm");
    }
  }
  EXPECT_EQ(fabric::describe(*fabric::choose_provider({"net"}, loopback_ip)).provider, "net");
}

TEST(Choosing, VerbsMeansItsReliableConnectionsWhereverTheListenerIs) {
  EXPECT_EQ(fabric::describe(*fabric::choose_provider({"verbs"}, loopback_ip)).provider,
            "verbs;ofi_rxm");
}

TEST(Choosing, AProviderOrDomainThatIsNotThereIsNamedWithThoseThatAre) {
  EXPECT_THAT(unavailable([] { fabric_listener({"no\nsuch"}); }),
              AllOf(HasSubstr("provider 'no\\x0asuch'"), HasSubstr("tcp;ofi_rxm on lo")));
  EXPECT_THAT(unavailable([] { fabric_listener({"tcp", "cxi7"}); }), HasSubstr("domain 'cxi7'"));
}

TEST(Choosing, ACallerThatWantsAnotherProviderIsToldSoAndTheNextGetsIn) {
  const auto door = fabric_listener({"net", "lo"});
  auto accepted = std::async(std::launch::async,
                             [&] { return door->accept(token, base::after(hang_timeout)); });
  const auto dial = [&](const fabric::Choice& choice) {
    return connect(door->endpoint(), token, base::after(hang_timeout), options_for(choice));
  };
  EXPECT_THAT(unavailable([&] { dial({"tcp"}); }), HasSubstr("provider 'net', not 'tcp'"));
  EXPECT_THAT(unavailable([&] { dial({"", "cxi7"}); }), HasSubstr("domain 'cxi7'"));
  const auto client = dial({"net", "lo"});
  EXPECT_NE(accepted.get(), nullptr);
}

TEST(Choosing, OrderIsUsedOnlyWhereItIsGrantedForDataToo) {
  const fabric::Info info = fabric::choose_provider({"tcp", "lo"}, loopback_ip);
  EXPECT_TRUE(fabric::Capabilities(*info).writes_keep_order);
  info->ep_attr->max_order_waw_size = 4096;
  EXPECT_FALSE(fabric::Capabilities(*info).writes_keep_order);
  info->ep_attr->max_order_waw_size = SIZE_MAX;
  info->tx_attr->msg_order &= ~FI_ORDER_SAW;
  EXPECT_FALSE(fabric::Capabilities(*info).writes_keep_order);
}

TEST(Loading, AProcessKeepsItsSignalsAndLeavesNoFileWhenTheyEndIt) {
  const auto door = fabric_listener({"shm"});
  rfaas::test::Process peer(peer_command(door->endpoint()));
  const auto connection = door->accept(Token{}, base::after(hang_timeout));
  ASSERT_NE(connection, nullptr);
  connection->send({}, {});
  eventually([&] { return !connection->poll().empty(); });

  const std::string id = std::to_string(peer.id());
  const std::string status = rfaas::test::read_file("/proc/" + id + "/status");
  const auto caught = std::stoull(status.substr(status.find("SigCgt:") + 7), nullptr, 16);
  for (const int signal : {SIGINT, SIGTERM}) EXPECT_EQ(caught >> (signal - 1) & 1U, 0U) << signal;
  EXPECT_THAT(rfaas::test::read_file("/proc/" + id + "/maps"), HasSubstr("/dev/shm/" + id + ":"));
  peer.signal(SIGTERM);
  EXPECT_EQ(peer.wait(), 128 + SIGTERM);
  for (const auto& file : std::filesystem::directory_iterator("/dev/shm")) {
    EXPECT_FALSE(file.path().filename().string().starts_with(id + ":")) << file;
  }
}

TEST(StrictProvider, AbortsACallerThatBreaksARule) {
  const std::array places{open_port({"strict", "least"}), open_port({"strict", "least"})};
  const fabric::Port& port = *places[0].port;
  const fabric::Port& other = *places[1].port;
  fabric::Context context{};
  std::array<iovec, 4> vectors{};
  vectors.fill({places[0].attachment->send_slots, 4000});
  std::array<void*, 4> descriptors{};
  descriptors.fill(port.slots_descriptor());
  const auto receive = [&](const fabric::Port& on, void** described, std::size_t count) {
    fi_recvv(on.endpoint(), vectors.data(), described, count, FI_ADDR_UNSPEC, &context);
  };
  EXPECT_DEATH(receive(port, nullptr, 1), "descriptor of an enabled region");
  EXPECT_DEATH(receive(other, descriptors.data(), 1), "bound to");
  EXPECT_DEATH(receive(port, descriptors.data(), 4), "iov_limit");
  EXPECT_DEATH(receive(port, descriptors.data(), 3), "max_msg_size");
  EXPECT_DEATH(fi_inject(port.endpoint(), vectors.data(), 65, 0), "inject_size");
  const fi_msg_rma transfer{};
  EXPECT_DEATH(fi_writemsg(port.endpoint(), &transfer, FI_COMPLETION), "FI_DELIVERY_COMPLETE");

  receive(port, descriptors.data(), 2);
  EXPECT_DEATH(receive(port, descriptors.data(), 1), "context of its own");
  fi_cq_msg_entry entry{};
  EXPECT_DEATH((context = {}, fi_cq_read(port.completions(), &entry, 1)),
               "context is the provider's");
  EXPECT_DEATH((vectors[1] = {}, fi_cq_read(port.completions(), &entry, 1)), "last until");
}

}  // namespace
}  // namespace rdmalib::test
