#include <fmt/core.h>
#include <poll.h>

#include "common/control/sockets.hpp"
#include "server/resource_manager/http_server.hpp"
#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

using testing::AllOf;
using testing::StartsWith;
using Http = Cluster;

TEST_F(Http, EverythingButHealthAndMetricsNeedsTheToken) {
  start_manager();
  join_node("a");
  for (const std::string& token :
       {std::string(), keys.http_token() + "0", keys.http_token().substr(1)}) {
    for (const char* target : {"/nodes", "/leases", "/usage", "/unknown", "/metrics/"}) {
      EXPECT_EQ(http(target, {}, token).status, 401) << target;
    }
    EXPECT_EQ(http("/remove?node=a", "", token).status, 401);
    EXPECT_EQ(http("/add?node=b", "{}", token).status, 401);
  }
  EXPECT_EQ(http("/healthz", {}, "").body, "ok\n");
  EXPECT_EQ(http("/metrics", {}, "").status, 200);
  EXPECT_EQ(status(), "a up 2/2");
  EXPECT_THAT(manager->errors(), testing::Not(HasSubstr(keys.http_token())));
}

TEST_F(Http, ABadRequestSaysWhatIsWrongAndChangesNothing) {
  start_manager();
  const auto expect = [&](const char* target, const std::optional<std::string>& body, int code,
                          const char* words) {
    const HttpAnswer answer = http(target, body);
    EXPECT_EQ(answer.status, code) << target;
    EXPECT_THAT(answer.body, HasSubstr(words));
  };
  expect("/add", "{}", 400, "node=NAME");
  expect("/add?node=a%0Ab", "{}", 400, "printable");
  expect("/add?node=a%4", "{}", 400, "hexadecimal");
  expect("/add?node=a&node=b", "{}", 400, "twice");
  expect("/add?nod=a", "{}", 400, "it takes node");
  expect("/add?node=a", "{", 400, "not JSON");
  expect("/add?node=a", R"({"address": "h"})", 400, "ip_address");
  expect("/add?node=a", std::string(1000, '['), 400, "deeper");
  expect("/add?node=a", std::string(200'000, ' '), 413, "16 KiB");
  expect("/add?node=a", {}, 405, "POST");
  expect("/remove?node=a+b%21", "", 404, "a b!");
  expect("/remove?node=a&grace=-1", "", 400, "grace");
  expect("/usage?since=soon", {}, 400, "2026-01-31");
  expect("/usage?after=x", {}, 400, "earlier page");
  expect("/unknown", {}, 404, "no route");
  EXPECT_EQ(status(), "");
}

TEST_F(Http, MetricsCountWhatHappenedAndPassPromtool) {
  start_manager();
  join_node("a");
  const Lease lease = client().lease(cores(1));
  connection().attempt(wire::Place{.cores = 0});
  const std::string metrics = http("/metrics").body;
  for (const char* line :
       {R"(nodes{state="up"} 1)", R"(cores{state="leased"} 1)",
        R"(requests_total{outcome="granted"} 1)", R"(requests_total{outcome="refused"} 1)",
        "grant_duration_seconds_count 1"}) {
    EXPECT_THAT(metrics, HasSubstr(fmt::format("\nrfaas_{}\n", line)));
  }
  const Finished verdict = run({"promtool", "check", "metrics"}, {.input = metrics});
  EXPECT_EQ(verdict.status, 0) << verdict.output << verdict.errors;
}

TEST_F(Http, TheOriginalsCommandLineBindsLoopbackAndATakenPortIsAClearError) {
  const auto settings_with = [&](std::uint16_t port) {
    return home.write("settings.json",
                      fmt::format(R"({{"config": {{"rdma_device": "lo", "rdma_device_port": 0,
      "http_network_address": "", "http_network_port": {}, "rdma-threads": 1}}}})",
                                  port));
  };
  const Words words{
      program("resource_manager"),
      "-v",
      "-c",
      settings_with(0),
      "--device-database",
      home.write("devices.json", R"({"devices": [{"name": "lo", "ip_address": "127.0.0.1"}]})")};
  manager.emplace(words);
  http_address = settings::parse_address(manager->wait_for_line("http on "));
  EXPECT_EQ(http_address.host, "127.0.0.1");

  settings_with(http_address.port);
  const Finished second = run(words);
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.errors, HasSubstr("cannot serve HTTP on " + to_string(http_address)));
}

/// The server alone, with small limits, on a thread of its own.
class HttpLimits : public testing::Test {
 protected:
  void start(const cluster::HttpLimits& limits) {
    server_.emplace(
        loop_, settings::Address{"127.0.0.1", 0},
        [](const auto& request, const auto& respond) {
          respond({200, "<" + request.target + ">"});
        },
        limits);
    thread_ = std::thread([this] { loop_.run(); });
  }
  void TearDown() override {
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  base::Descriptor send(std::string_view bytes) const {
    const control::SocketAddress target = control::resolve_numeric(server_->address()).at(0);
    auto socket = base::own(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
    EXPECT_EQ(::connect(socket.get(), target.get(), target.size), 0);
    EXPECT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    return socket;
  }

  /// All that comes until the server closes the connection.
  static std::string answer(const base::Descriptor& socket) {
    std::string text;
    char letter = 0;
    while (base::wait_for(socket.get(), POLLIN, base::after(hang_timeout))) {
      if (::recv(socket.get(), &letter, 1, 0) <= 0) return text;
      text += letter;
    }
    return "it stayed open";
  }

 private:
  control::EventLoop loop_;
  std::optional<cluster::HttpServer> server_;
  std::thread thread_;
};

TEST_F(HttpLimits, OneConnectionCarriesSeveralRequestsAndAHeadHasNoBody) {
  start({});
  EXPECT_THAT(
      answer(send("GET /1 HTTP/1.1\r\n\r\nHEAD /2 HTTP/1.1\r\n\r\nGET /3 HTTP/1.0\r\n\r\n")),
      AllOf(HasSubstr("</1>"), testing::Not(HasSubstr("</2>")), testing::EndsWith("</3>")));
}

TEST_F(HttpLimits, GarbageAndOversizedRequestsAreRefused) {
  start({.body_size = 16});
  EXPECT_THAT(answer(send("\x16\x03\x01 nonsense\r\n\r\n")), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(answer(send("GET / HTTP/1.1\r\nX: " + std::string(20'000, 'x'))),
              StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(answer(send("POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")),
              StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(answer(send("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nff\r\n")),
              StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpLimits, SilentAndHalfSentConnectionsAreClosed) {
  start({.timeout = 100ms});
  EXPECT_EQ(answer(send("")), "");
  EXPECT_EQ(answer(send("POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab")), "");
}

TEST_F(HttpLimits, IdleConnectionsMakeWayForANewOne) {
  start({.connections = 2, .timeout = 1h});
  const std::array idle{send(""), send("")};
  EXPECT_THAT(answer(send("GET /new HTTP/1.0\r\n\r\n")), HasSubstr("</new>"));
  EXPECT_EQ(answer(idle[0]), "");
}

}  // namespace
}  // namespace rfaas::test
