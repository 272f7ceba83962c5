#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "rdmalib/transport/fabric/layout.hpp"

namespace rdmalib::fabric {

/// The numbers are on the wire.
enum class SideRecordKind : std::uint16_t {
  Provider = 1,
  Address = 2,
  Ready = 3,
  Refusal = 4,
  Offer = 5,
  Withdrawal = 6,
  Goodbye = 7
};

struct Introduction {
  std::uint32_t address_format = 0;
  std::string provider;
  std::uint32_t vni = 0;  ///< See SlingshotKey. 0 for none.
};

struct PeerAddress {
  std::uint32_t secret = 0;
  std::vector<std::byte> name;
};

/// What the peer has said on the side channel so far. It touches no socket.
class PeerRecords {
 public:
  static constexpr std::size_t prefix_size = 4;
  static constexpr std::size_t max_size = 1024;

  /// The stream's next bytes, cut anywhere. Throws TransportError for a bad record or a refusal.
  void take(base::Bytes bytes);

  /// Where on the fabric the access goes. Throws TransportError unless an offer allows it.
  [[nodiscard]] RemoteAddress translate(RemoteAddress at, std::uint64_t size, Access wanted) const;

  /// Whether the offers and withdrawals that a message's stamp counts have all come.
  [[nodiscard]] bool has_heard(std::uint32_t records) const;

  std::optional<Introduction> introduction;
  std::optional<PeerAddress> address;
  bool ready = false;
  std::optional<std::uint64_t> messages_before_goodbye;

 private:
  void apply(SideRecordKind kind, base::Bytes body);
  void add_offer(base::Bytes body);

  std::vector<std::byte> partial_;
  std::unordered_map<std::uint64_t, Offer> offers_;
  std::uint32_t counted_ = 0;
};

/// The TCP socket on which the token was shown. It stays open for what datagrams cannot tell: which
/// regions may be used, and that the peer has closed or died. Nothing here blocks.
class SideChannel {
 public:
  /// The socket stays its caller's.
  explicit SideChannel(int socket);

  void introduce(const Introduction& introduction);
  void send_address(const PeerAddress& address);
  void send_ready() { post(SideRecordKind::Ready, {}); }
  void refuse(std::string_view reason);
  void offer(const Offer& offer);
  void withdraw(std::uint64_t key);
  void say_goodbye(std::uint64_t messages);

  /// Sends what waits, and takes in what has come. Throws as PeerRecords::take does.
  void exchange();

  /// Exchanges until `done`. Throws TransportError if the peer hangs up or the deadline comes.
  template <class Condition>
  void await(base::Deadline deadline, Condition done) {
    for (exchange(); !done(); exchange()) wait(deadline, deadline);
  }

  /// Waits for the socket until `until`. Throws as `await` does.
  void wait(base::Deadline until, base::Deadline deadline) const;

  [[nodiscard]] const PeerRecords& peer() const { return peer_; }
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] bool output_pending() const { return !output_.empty(); }

  /// For the stamp of the next message.
  [[nodiscard]] std::uint32_t records() const { return counted_; }

 private:
  void post(SideRecordKind kind, base::Bytes fixed, base::Bytes rest = {});
  void flush();

  int socket_;
  PeerRecords peer_;
  std::vector<std::byte> output_;
  std::uint32_t counted_ = 0;
  bool closed_ = false;
};

}  // namespace rdmalib::fabric
