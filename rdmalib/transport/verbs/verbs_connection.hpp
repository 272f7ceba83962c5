#pragma once

#include <array>
#include <chrono>
#include <optional>

#include "rdmalib/transport/verbs/inbox.hpp"
#include "rdmalib/transport/verbs/queue_pair.hpp"
#include "rdmalib/transport/verbs/send_queue.hpp"

namespace rdmalib::verbs {

/// It is set up in steps: `offer` and `agree` exchange the two ends' terms, and then the end that
/// connected says hello. The other end waits for that, because on iWARP it may not speak first.
class VerbsConnection final : public Connection {
 public:
  explicit VerbsConnection(std::unique_ptr<Link> link);
  ~VerbsConnection() override;

  [[nodiscard]] const QueuePair& pair() const { return pair_; }
  [[nodiscard]] Offer offer() const;
  void agree(const Offer& peer);

  void say_hello();

  /// Waits until the peer's device has taken all that was sent. Throws if it has not in time.
  void await_delivery(base::Deadline deadline);

  /// Arms, and says whether the hello has come. Throws if it never will.
  bool heard_hello();

  Domain& domain() override { return pair_.device(); }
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
  void abandon_output() override { lingers_ = false; }
  void arm() override;
  [[nodiscard]] int wake_descriptor() const override { return pair_.descriptor(); }
  void sleep(base::Deadline deadline) override;

 private:
  static constexpr const char* posting = "post an RDMA work request";

  // Sending, in sending.cpp.
  void send_inline(const std::byte* head, base::Bytes body);
  void send_copy(const Head& head, base::Bytes body);
  std::size_t measure(std::span<const Piece> pieces, Access wanted);
  std::size_t measure_transfer(std::span<const Piece> pieces, Access wanted, RemoteAddress remote);
  const VerbsRegion& own(const Region* region);
  void make_room(std::size_t transfers, bool and_message);
  SendOperation& add_message(std::span<const Piece> message, std::size_t size, bool borrows);
  SendOperation& add_transfer(ibv_wr_opcode opcode, std::span<const Piece> pieces,
                              RemoteAddress remote);
  SendOperation& add_atomic(ibv_wr_opcode opcode, const Piece& before, RemoteAddress word);
  Ticket promise(SendOperation& last);

  // Progress.
  base::MutableBytes poll_slowly(int count);
  base::MutableBytes take_kept();
  base::MutableBytes repost_and_return(base::MutableBytes message);
  base::MutableBytes delivered(base::MutableBytes message);
  void handle(const ibv_wc& completion);
  void drain();
  void advance();
  void wait_until_finished(std::uint64_t operation);
  void repost();
  void note_idle();
  void watch(base::Deadline deadline);
  void request_notification();
  void linger(base::Deadline deadline);

  // Failure. A verb's result, an event or a flush is only a symptom, which `advance` makes the
  // failure unless a completion tells the cause. A failure is thrown after the messages before it.
  void suspect(const char* action, int code);
  void check(const char* action, int code);
  void fail(const TransportError& error);
  [[noreturn]] void refuse(const TransportError& error);
  [[noreturn]] void report();

  QueuePair pair_;
  Inbox inbox_;
  SendQueue sends_;

  std::size_t quick_limit_ = 0;  ///< Shorter messages may use `post_inline`. 0 after a failure.
  std::uint64_t sent_ = 0;
  Offer peer_;
  std::array<std::uint64_t, ring_slots> peer_messages_{};  ///< Where in its slots they go.
  bool uses_immediates_ = false;
  bool lingers_ = true;
  bool started_ = false;                            ///< The hello has been said or heard.
  std::uint64_t promised_ = 0;                      ///< The latest ticket given out.
  std::array<std::uint64_t, ring_slots> staged_{};  ///< The last operation to use each slot.

  ibv_wc polled_{};
  unsigned idle_polls_ = 0;
  std::uint64_t activity_seen_ = 0;
  std::chrono::nanoseconds next_watch_{};
  std::optional<TransportError> symptom_;
  std::optional<TransportError> failure_;
  bool reported_ = false;
};

}  // namespace rdmalib::verbs
