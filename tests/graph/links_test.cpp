// How workers' links are made, and made again.

#include "executor/tasks/link_maker.hpp"
#include "tests/graph/graph.hpp"

namespace rfaas::test {
namespace {

TEST(WorkerLinks, AdmitOnePeerWithTheTokenAndNobodyElse) {
  for (const auto kind : {rdmalib::TransportKind::Shm, rdmalib::TransportKind::Tcp}) {
    const wire::Load load{.listen_address = "127.0.0.1"};
    executor::Mailbox mailbox;
    executor::LinkMaker maker(load, mailbox);
    const rdmalib::Token token{std::byte{7}};
    const wire::WorkerAddress at =
        maker.listen({.link = 5, .transport = kind, .token = token, .timeout = hang_timeout})
            .address;
    const auto dial = [&](const rdmalib::Token& presented) {
      return rdmalib::connect({kind, at.address, at.port, at.tcp}, presented,
                              base::after(hang_timeout));
    };
    EXPECT_THROW(dial({}), rdmalib::TransportError);
    EXPECT_FALSE(mailbox.has_mail());
    const auto peer = dial(token);
    ASSERT_TRUE(eventually([&] { return mailbox.has_mail(); }));
    EXPECT_THROW(dial(token), rdmalib::TransportError);
    executor::Mailbox::Mail mail;
    mailbox.take(mail);
    EXPECT_TRUE(mail.links.at(0).news.link == 5 && mail.links.at(0).connection);
  }
}

TEST_P(EndToEnd, LossOfALinkBetweenWorkersCostsNoValueUntilItKeepsFailing) {
  if (GetParam() != Transport::Tcp) GTEST_SKIP() << "it shuts TCP sockets down";
  const Lease lease = lease_of("tasks", two_processes);
  const auto make = TASK(lease, count_from).with({.worker = 0});
  const auto sum = TASK(lease, sum).with({.worker = 1});
  const pid_t process = process_of(lease, 1);
  const Numbers to_client = TASK(lease, sockets).with({.worker = 1}).submit().get();
  for (Number cuts = 0; cuts < 3; ++cuts) {
    const Ref<Numbers> value = make.submit(cuts, many);
    EXPECT_EQ(sum(value), total_of(cuts, many));
    EXPECT_EQ(TASK(lease, cut_sockets).with({.worker = 1}).submit(to_client).get(), 1U);
  }
  EXPECT_TRUE(ref_fails_with(sum.submit(make.submit(0, many)), ErrorCode::TransportUnavailable,
                             {"cannot reach each other"}));
  EXPECT_EQ(process_of(lease, 1), process);
}

}  // namespace
}  // namespace rfaas::test
