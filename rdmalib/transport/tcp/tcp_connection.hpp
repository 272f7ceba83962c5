#pragma once

#include "rdmalib/transport/socket/socket_connection.hpp"
#include "rdmalib/transport/socket/wake_set.hpp"
#include "rdmalib/transport/tcp/inbox.hpp"

namespace rdmalib::tcp {

class TcpConnection final : public SocketConnection {
 public:
  explicit TcpConnection(base::Descriptor socket);
  ~TcpConnection() override { hang_up(); }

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
  [[nodiscard]] bool has_unsent() const override { return !outbox_.empty(); }
  void arm() override;
  [[nodiscard]] int wake_descriptor() const override { return wake_set_.get(); }
  void sleep(base::Deadline deadline) override;

 private:
  /// A ticket is complete once the connection has sent and received this much in all.
  struct CompletionPoint {
    std::uint64_t bytes_sent = 0;
    std::uint64_t replies = 0;
  };

  [[nodiscard]] std::uint64_t events() const { return inbox_.messages() + finished_; }

  template <class Enqueue>
  Ticket start(Enqueue enqueue);
  void request(const Frame& frame, std::span<const Piece> into);
  Ticket atomic(const Frame& frame, const Piece& before);
  void advance();
  bool receive();
  void transmit();
  void report_end() const;
  void before_hanging_up() override;

  std::shared_ptr<KeyedDomain> domain_;
  Outbox outbox_;
  Inbox inbox_{outbox_};
  Fifo<CompletionPoint> unfinished_;
  std::uint64_t finished_ = 0;
  std::uint64_t last_asked_ = 0;
  bool ended_ = false;
  bool batching_ = false;  ///< The outbox has messages that wait for `flush`.

  /// The bell tells an armed waiter of what a call has already taken out of the socket.
  base::Descriptor bell_;
  base::Descriptor wake_set_;
  SocketWatch watch_;
  std::optional<std::uint64_t> armed_at_;  ///< events() when armed.
  bool rung_ = false;
};

}  // namespace rdmalib::tcp
