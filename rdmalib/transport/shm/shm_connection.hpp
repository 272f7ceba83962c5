#pragma once

#include <vector>

#include "rdmalib/transport/fifo.hpp"
#include "rdmalib/transport/shm/regions.hpp"
#include "rdmalib/transport/socket/socket_connection.hpp"
#include "rdmalib/transport/socket/wake_set.hpp"

namespace rdmalib::shm {

/// What one end makes before the handshake.
///
/// A sleeper waits in epoll and not on a futex: the two wake about equally fast, and only epoll
/// also sees the socket close when the peer dies. The ringer keeps its eventfd to itself and passes
/// an epoll descriptor that watches it, because a peer that held the eventfd could make writes to
/// it block. The watch is edge-triggered, so nobody has to read the eventfd.
struct LocalEnd {
  static constexpr std::size_t passed_count = 3;

  LocalEnd();
  [[nodiscard]] std::array<int, passed_count> passed() const {
    return {ring_file.get(), domain->key_table_file(), peers_wake_set.get()};
  }

  std::shared_ptr<ShmDomain> domain;
  base::Descriptor ring_file;
  base::Mapping ring;
  base::Descriptor bell;
  base::Descriptor peers_wake_set;
};

class ShmConnection final : public SocketConnection {
 public:
  /// `passed` is what LocalEnd::passed() gave at the other end.
  ShmConnection(base::Descriptor socket, LocalEnd& local,
                std::span<base::Descriptor, LocalEnd::passed_count> passed);
  ~ShmConnection() override { hang_up(); }

  Domain& domain() override { return *domain_; }
  void send(const Head& head, base::Bytes body) override;
  Ticket send(std::span<const Piece> message) override;
  void post(const Head& head, base::Bytes body) override;
  void flush() override;
  base::MutableBytes poll() override;
  RemoteAddress expose(const Region& region) override;
  Ticket write(std::span<const Piece> from, RemoteAddress to, const Head* notice) override;
  Ticket read(std::span<const Piece> into, RemoteAddress from) override;
  Ticket fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) override;
  Ticket compare_swap(const Piece& before, RemoteAddress word, std::uint64_t expected,
                      std::uint64_t desired) override;
  bool completed(Ticket ticket) override;
  std::byte* view(RemoteAddress start, std::size_t size, Access access) override;
  void arm() override;
  [[nodiscard]] int wake_descriptor() const override { return wake_set_.get(); }
  void sleep(base::Deadline deadline) override;
  [[nodiscard]] std::optional<int> peer_process() const override;

 private:
  [[nodiscard]] Ring& inbound() const { return *reinterpret_cast<Ring*>(inbound_.data()); }
  [[nodiscard]] Ring& outbound() const { return *reinterpret_cast<Ring*>(outbound_.data()); }
  [[nodiscard]] std::byte* next_message(std::size_t size) const;
  [[nodiscard]] std::int64_t next_stamp() const;
  [[nodiscard]] bool has_message() const { return next_stamp() >= 0; }
  [[nodiscard]] bool peer_has_gone() const;
  [[nodiscard]] bool has_deferred_work() const;

  [[nodiscard]] std::size_t begin_batch(std::uint64_t stamp) const;
  bool may_send();
  std::byte* begin_message(std::size_t size);
  void write_posted();
  void write_message(const Head& head, base::Bytes body);
  void commit(std::size_t size);
  void hold_back(std::size_t size);
  void stamp(std::size_t size);
  void publish();
  std::byte* reach(RemoteAddress start, std::size_t size, Access wanted);
  std::atomic_ref<std::uint64_t> reach_word(const Piece& before, RemoteAddress word);
  void poll_while_idle();
  void do_deferred_work();
  void send_offers();
  bool send_offer(Registration& registration);
  void receive_offers();
  void wait(int milliseconds);
  void before_hanging_up() override;

  base::Mapping inbound_;
  base::Mapping outbound_;
  std::uint64_t received_ = 0;
  std::uint64_t stamped_ = 0;
  std::size_t posted_count_ = 0;

  /// The stamp of a batch's first message is written last, so that the peer stays out of the
  /// slots, and out of their cache lines, until all are ready.
  Word* first_slot_ = nullptr;
  std::uint64_t first_stamp_ = 0;

  std::uint64_t rung_for_ = 0;
  std::uint64_t news_seen_ = 0;
  bool socket_closed_ = false;
  PeerRegions peer_regions_;

  /// Offers that the socket has no room for yet, and the sizes of the messages that lie in their
  /// slots unstamped, because they may name those regions.
  Fifo<std::shared_ptr<Registration>> unsent_offers_;
  Fifo<std::size_t> held_back_;
  std::vector<std::uint64_t> offered_keys_;

  std::shared_ptr<ShmDomain> domain_;
  base::Descriptor bell_;
  base::Descriptor wake_set_;
  SocketWatch watch_;

  /// Small messages wait here for `flush`. Written to their slots one by one, each would wait for
  /// its cache line, which the peer's processor keeps fetching back. Together they wait once.
  struct Posted {
    std::size_t size = 0;
    decltype(Slot::message) bytes{};
  };
  std::array<Posted, ring_slots / 2> posted_{};
};

/// Negative while the slot still has an old message, and then the size of the new one.
inline std::int64_t ShmConnection::next_stamp() const {
  const std::uint64_t stamp = inbound().slots[received_ % ring_slots].stamp;
  return static_cast<std::int64_t>(stamp - make_stamp(received_ + 1, 0));
}

inline bool ShmConnection::peer_has_gone() const {
  return socket_closed_ || (inbound().news & closed_flag) != 0;
}

/// Output to a peer that has gone is dropped for as long as its messages wait to be polled.
inline bool ShmConnection::may_send() {
  if (!peer_has_gone()) return true;
  if (!has_message()) throw_disconnected();
  return false;
}

}  // namespace rdmalib::shm
