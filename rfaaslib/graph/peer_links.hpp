#pragma once

#include <functional>

#include <boost/unordered/unordered_flat_map.hpp>

#include "rfaaslib/graph/graph_worker.hpp"

namespace rfaas::detail {

/// The links between a lease's workers. One is made when a value first has to cross it: the client
/// has one worker listen with a new token, and gives the address and the token to the other. It is
/// plain logic, and not thread-safe.
class PeerLinks {
 public:
  /// The client's link to a worker, which will be flushed.
  using Post = std::function<link::ValueLink&(GraphWorker&)>;

  /// A transport that the lease has named never gives way to another.
  PeerLinks(Post post, Transport wanted, std::chrono::milliseconds link_timeout)
      : post_(std::move(post)), wanted_(wanted), link_timeout_(link_timeout) {}

  struct PeerLink {
    wire::LinkId id = wire::client_link;  ///< Which stands for none.
    bool shares_memory = false;           ///< A large value is mapped, and not copied.
  };

  /// Throws Error if every attempt to link the two has failed.
  PeerLink between(GraphWorker& one, GraphWorker& other);

  /// The client has connected to this worker.
  void on_connected(const GraphWorker& worker);
  void on_listening(const GraphWorker& from, const wire::LinkNews& news);

  /// Whether it was in use. Values may then have been lost on it.
  bool on_failed(const GraphWorker& from, const wire::LinkNews& news, base::Deadline now);

  /// Closes the links of a worker that will read nothing any more. It is told only if it `lives`.
  void forget(const GraphWorker& worker, bool lives);

 private:
  struct Pair {
    GraphWorker* listener = nullptr;
    GraphWorker* dialler = nullptr;
    PeerLink link{};
    wire::LinkOrder order{};
    bool waits_for_client = false;
    unsigned failures = 0;
    base::Deadline last_failure{};
    std::string reason{};
  };

  static std::uint64_t key_of(const GraphWorker& one, const GraphWorker& other) {
    const auto [low, high] = std::minmax(one.index, other.index);
    return std::uint64_t{low} << 32 | high;
  }
  void open(Pair& pair);
  void choose_way(Pair& pair) const;
  void listen(Pair& pair);
  Pair* find(const GraphWorker& end, wire::LinkId id);

  Post post_;
  Transport wanted_;
  std::chrono::milliseconds link_timeout_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Pair>> pairs_;
  boost::unordered_flat_map<wire::LinkId, Pair*> by_id_;
  wire::LinkId last_id_ = wire::client_link;
};

/// Whether the two run on one host, as far as the client can tell.
bool on_same_host(const WorkerRoute& one, const WorkerRoute& other);

}  // namespace rfaas::detail
