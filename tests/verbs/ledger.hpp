#pragma once

#include <array>
#include <deque>
#include <map>
#include <vector>

#include "tests/verbs/strict_card.hpp"

namespace rdmalib::verbs::test {

/// What a strict card knows of the objects made on it, and its checks of the data path. It
/// allocates nothing for a correct request, so tests can count allocations through it.
struct Ledger {
  struct Request {
    bool signalled = false;
    std::size_t lent = 0;  ///< How many of `entries` the card may still read.
    std::array<ibv_sge, 32> entries{};
    std::uint64_t digest = 0;
  };

  struct Pair {
    ibv_qp_cap cap{};
    ibv_cq* queue = nullptr;
    std::vector<Request> requests;  ///< A ring with one for each place in the send queue.
    std::uint64_t posted = 0;
    std::uint64_t freed = 0;
    std::uint32_t unsignalled = 0;
    std::uint32_t receives = 0;
    bool must_listen = false;
    bool connected = false;
  };

  struct Queue {
    std::int64_t room = 0;
    unsigned unacknowledged = 0;
  };

  struct Registered {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    unsigned flags = 0;
  };

  /// Returns `condition`, and notes the fault if it is false.
  bool require(bool condition, Fault fault);

  /// False if the card would not take the request.
  bool admit(Pair& pair, const ibv_send_wr& request);
  bool admit(Pair& pair, const ibv_recv_wr& request);
  void complete(ibv_wc& completion);

  Profile profile;
  std::set<Fault> faults;
  Counts counts;
  std::map<std::uint32_t, Pair> pairs;          ///< By number.
  std::map<std::uint32_t, Registered> regions;  ///< By local key.
  std::map<ibv_cq*, Queue> queues;
  std::set<ibv_pd*> domains;
  std::map<ibv_pd*, ibv_pd*> parent_domains;  ///< Each imitation, and the real domain in it.
  int thread_domains = 0;
  std::deque<ibv_async_event> scripted_events;
  int unacknowledged_async_events = 0;

 private:
  bool check_entries(const Pair& pair, const ibv_send_wr& request);
  bool check_opcode(const ibv_send_wr& request);
  void record(Pair& pair, const ibv_send_wr& request);
  [[nodiscard]] const Registered* region_of(const ibv_sge& entry) const;
  [[nodiscard]] std::uint64_t digest_of(const Request& request) const;
};

}  // namespace rdmalib::verbs::test
