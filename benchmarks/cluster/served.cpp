#include <unordered_map>

#include "benchmarks/cluster/measurements.hpp"
#include "benchmarks/cluster/server_process.hpp"
#include "benchmarks/cluster/simulated_node.hpp"
#include "benchmarks/cluster/workload.hpp"

namespace rfaas::bench {
namespace {

using namespace std::chrono_literals;
using base::Clock;
using Peers = std::vector<std::unique_ptr<control::Peer>>;

/// Handshakes under way at once. Their buffers would otherwise count as lasting memory.
constexpr std::size_t wave = 50;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A server, and one loop for all that talks to it.
class Rig {
 public:
  [[nodiscard]] double resident_kib() const { return server_.resident_kib(); }

  Peers connect(std::size_t count) {
    Peers peers;
    while (peers.size() < count) {
      peers.push_back(control::Peer::dial(loop_, server_.address().host, server_.address().port,
                                          server_.credential(), 30s, {}));
    }
    return peers;
  }

  /// Sends a request, and counts it as open until `then` has had the answer.
  template <class Request>
  void ask(control::Peer& peer, const Request& request, auto then) {
    ++open_;
    peer.ask(request, [this, then](const control::Outcome<typename Request::Reply>& answer) {
      if (const auto* error = std::get_if<Error>(&answer)) {
        failure_ = *error;
      } else {
        then(std::get<typename Request::Reply>(answer));
      }
      if (--open_ == 0) loop_.stop();
    });
  }

  /// Until no request is open. Throws if one has failed.
  void run() {
    while (open_ > 0) loop_.run();
    if (failure_) throw Error(*failure_);
  }

  /// Returns once the server has answered each of them.
  void ping(const Peers& peers) {
    for (const auto& peer : peers)
      ask(*peer, wire::ListNodes{.after = "0"}, [](const auto& /*page*/) {});
    run();
  }

  void add_nodes(std::size_t count) {
    while (nodes_.size() < count) {
      const wire::Join description = workload_.node(nodes_.size());
      nodes_[description.name] = std::make_unique<SimulatedNode>(
          loop_, description,
          cluster::ClusterLink::Options{server_.address(), server_.credential(),
                                        [] { return std::filesystem::path(); }});
      for (std::size_t i = 0; i < ClusterWorkload::leases_per_node; ++i) {
        const auto cores = static_cast<std::uint32_t>(1 + workload_.below(8));
        nodes_[description.name]->reserve({workload_.id(), workload_.id(), "owner", cores, 4096});
      }
      if (nodes_.size() % wave == 0) ping(connect(1));
    }
    const Peers observer = connect(1);
    const auto give_up = base::after(60s);
    while (nodes_up(*observer[0], "") < count) {
      if (Clock::now() > give_up)
        throw std::runtime_error("not every node could join; see ulimit -Hn");
    }
  }

  /// `count` leases, one after the other. Each is released at once.
  void lease(control::Peer& client, std::size_t count) {
    if (count == 0) return;
    ask(client, workload_.request(),
        [&client, count, this, start = Clock::now()](const wire::Placed& placed) {
          times_us_.push_back(Microseconds(Clock::now() - start).count());
          for (const wire::Grant& grant : placed.grants) {
            nodes_.at(grant.node)->release(grant.share);
          }
          lease(client, count - 1);
        });
  }

  /// The time that each of the clients' leases took.
  std::vector<double> lease_all(const Peers& clients, std::size_t each) {
    for (const auto& client : clients) lease(*client, each);
    run();
    return std::exchange(times_us_, {});
  }

  /// Lets the nodes send their periodic reports, and the server record them.
  void idle_for(std::chrono::seconds time) {
    control::Timer timer(loop_);
    timer.at(base::after(time), [this] { loop_.stop(); });
    loop_.run();
  }

 private:
  std::size_t nodes_up(control::Peer& observer, std::string after) {
    std::size_t up = 0;
    do {
      ask(observer, wire::ListNodes{after}, [&](const wire::ListNodes::Reply& page) {
        up += static_cast<std::size_t>(
            std::ranges::count(page.rows, wire::NodeState::Up, &wire::NodeRow::state));
        after = page.next;
      });
      run();
    } while (!after.empty());
    return up;
  }

  ServerProcess server_;
  control::EventLoop loop_;
  ClusterWorkload workload_;
  std::unordered_map<std::string, std::unique_ptr<SimulatedNode>> nodes_;
  std::size_t open_ = 0;
  std::optional<Error> failure_;
  std::vector<double> times_us_;
};

double kib_per_connection(std::size_t count) {
  Rig rig;
  rig.ping(rig.connect(wave));
  const double before = rig.resident_kib();
  std::vector<Peers> waves;
  while (waves.size() * wave < count) rig.ping(waves.emplace_back(rig.connect(wave)));
  return (rig.resident_kib() - before) / static_cast<double>(waves.size() * wave);
}

}  // namespace

ServedFigures measure_server(std::size_t nodes, std::size_t clients) {
  constexpr std::size_t timed_leases = 3000;
  constexpr std::size_t leases_per_client = 10;
  ServedFigures figures{.connection_kib = kib_per_connection(std::min<std::size_t>(nodes, 2000))};

  Rig rig;
  rig.ping(rig.connect(wave));
  const double empty = rig.resident_kib();
  auto start = Clock::now();
  rig.add_nodes(nodes);
  figures.join_seconds = seconds_since(start);
  rig.idle_for(6s);
  figures.node_kib =
      (rig.resident_kib() - empty) / static_cast<double>(nodes) - figures.connection_kib;

  figures.grant_us = median(rig.lease_all(rig.connect(1), timed_leases));

  start = Clock::now();
  const Peers crowd = rig.connect(clients);
  figures.clients_served = rig.lease_all(crowd, 1).size();
  figures.crowd_seconds = seconds_since(start);

  start = Clock::now();
  const auto granted = static_cast<double>(rig.lease_all(crowd, leases_per_client).size());
  figures.grants_per_second = granted / seconds_since(start);
  return figures;
}

}  // namespace rfaas::bench
