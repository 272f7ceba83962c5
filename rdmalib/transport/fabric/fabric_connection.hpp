#pragma once

#include "rdmalib/transport/fabric/alarm.hpp"
#include "rdmalib/transport/fabric/inbox.hpp"
#include "rdmalib/transport/fabric/send_queue.hpp"
#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {

class FabricConnection final : public SocketConnection, private PortUser {
 public:
  enum class Role { Dialled, Accepted };

  /// `side` is on `socket`.
  FabricConnection(base::Descriptor socket, SideChannel side, const PortAttachment& place);
  ~FabricConnection() override;

  /// Swaps addresses, and then a greeting each way on the fabric: that proves the path, and lets a
  /// provider that connects on first use do so while both ends poll. Throws TransportError.
  void handshake(Role role, base::Deadline deadline);

  [[nodiscard]] Domain& domain() override { return port_.domain(); }
  void send(const Head& head, base::Bytes body) override;
  Ticket send(std::span<const Piece> message) override;
  base::MutableBytes poll() override;
  RemoteAddress expose(const Region& region) override;
  Ticket write(std::span<const Piece> from, RemoteAddress to, const Head* notice) override;
  Ticket read(std::span<const Piece> into, RemoteAddress from) override;
  Ticket fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) override;
  Ticket compare_swap(const Piece& before, RemoteAddress word, std::uint64_t expected,
                      std::uint64_t desired) override;
  bool completed(Ticket ticket) override;
  [[nodiscard]] bool has_unsent() const override { return queue_.has_waiting(); }
  void arm() override;
  [[nodiscard]] int wake_descriptor() const override { return alarm_.descriptor(); }
  void sleep(base::Deadline deadline) override;
  void abandon_output() override { abandoned_ = true; }

 private:
  void before_hanging_up() override {}

  void on_message(const Stamp& stamp, base::Bytes message) override;
  void on_completion(std::uint32_t request) override;
  void on_failure(const TransportError& error) override;
  void on_disarmed() override { alarm_.note_activity(); }

  /// Runs one operation with the port to itself.
  template <class Operation>
  [[gnu::always_inline]] decltype(auto) in_turn(Operation operation) {
    return guarded([&]() -> decltype(auto) {
      const Port::Turn turn(port_);
      return operation();
    });
  }

  [[nodiscard]] std::byte* send_slot(std::size_t index) const {
    return attachment_.send_slots + index * slot_size;
  }
  void throw_if_port_closed() const {
    if (!port_.is_open()) [[unlikely]] {
      throw TransportError(failure_.value());
    }
  }

  Stamp next_stamp();
  bool inject(const std::byte* packet, std::size_t size);
  Step begin_message(std::size_t size);
  void send_packed(std::span<const Piece> message, std::size_t size);
  std::optional<Ticket> send_in_place(std::span<const Piece> message);
  void transfer(Step::Kind kind, std::span<const Piece> pieces, std::size_t size, RemoteAddress at);
  Ticket refuse_atomics();
  void submit();

  void exchange_greetings(Role role, base::Deadline deadline);
  bool advance();
  void announce_ended_regions();
  void note_failure(std::ptrdiff_t code, std::string_view what) {
    on_failure(provider_failure(code, what));
  }
  void try_wait_descriptor();
  void get_ready_to_sleep();
  [[nodiscard]] bool has_message() const { return inbox_.ready(side_.peer()); }
  [[nodiscard]] bool ending() const { return failure_ || side_.closed(); }
  void throw_if_ended() {
    if (ending()) [[unlikely]] {
      throw_unless_messages_remain();
    }
  }
  void throw_unless_messages_remain();
  void linger();
  void leave_port();

  SideChannel side_;
  std::shared_ptr<Port> port_owner_;
  Port& port_;
  Port::Attachment& attachment_;
  Inbox inbox_;
  SendQueue queue_;
  Alarm alarm_;
  std::size_t inject_size_;
  std::uint32_t peer_secret_ = 0;
  std::uint64_t sent_ = 0;
  unsigned idle_polls_ = 0;
  bool provider_wakes_ = false;
  bool abandoned_ = true;                   // Until the handshake is done.
  std::optional<TransportError> failure_;   ///< Thrown once the messages before it are taken.
  base::Deadline last_call_ = base::never;  ///< For messages that the peer's goodbye overtook.
};

}  // namespace rdmalib::fabric
