#pragma once

#include <map>
#include <mutex>

#include "base/os/mapping.hpp"
#include "rdmalib/transport/fabric/fabric_domain.hpp"
#include "rdmalib/transport/fabric/receives.hpp"

namespace rdmalib::fabric {

/// A connection, as its port sees it. On a shared port, any of its users' threads may call these.
class PortUser {
 public:
  virtual void on_message(const Stamp& stamp, base::Bytes message) = 0;
  virtual void on_completion(std::uint32_t request) = 0;
  virtual void on_failure(const TransportError& error) = 0;

  /// The wait descriptor may no longer wake it.
  virtual void on_disarmed() = 0;

 protected:
  ~PortUser() = default;
};

/// An endpoint with its completion queue and its slots. It has an attachment for each connection
/// that it will ever serve, which is one unless endpoints are scarce. Closing it is what stops the
/// transfers of both ends, since there is no connection to break.
///
/// Whoever uses a shared port, or the state of one of its users, holds a Turn.
class Port {
 public:
  /// Throws TransportError or OutOfMemory.
  Port(std::shared_ptr<FabricDomain> domain, std::size_t attachments);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { close(); }

  class Turn {
   public:
    explicit Turn(Port& port) : port_(port) {
      if (port_.is_shared()) port_.mutex_.lock();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (port_.is_shared()) port_.end_turn();
    }

   private:
    Port& port_;
  };

  struct Attachment {
    std::uint32_t index = 0;
    std::uint32_t secret = 0;  ///< What a message must show. Anybody can send to an endpoint.
    fi_addr_t peer = FI_ADDR_NOTAVAIL;
    std::byte* send_slots = nullptr;
    std::shared_ptr<Bindings> bindings;
    PortUser* user = nullptr;
  };

  /// Null if none is left. The attachment lasts as long as the port.
  Attachment* attach();

  /// Afterwards the provider touches no memory and no Context that it was given, and the remaining
  /// users have failed.
  void close();

  [[nodiscard]] bool is_open() const { return endpoint_ != nullptr; }
  [[nodiscard]] bool is_shared() const { return shared_; }

  /// Reads the completion queue, which is also what moves a provider with manual progress, and
  /// tells the users. True if it had anything.
  bool reap();

  /// Posts the free receive slots, or unless `idle` only if there are many.
  void replenish(bool idle) {
    if (receives_.has_free_slots() && (idle || receives_.runs_low())) post_receives();
  }

  [[nodiscard]] std::vector<std::byte> name() const;
  fi_addr_t add_peer(base::Bytes name);

  /// Once the peer is connected, removes what a killed process would leave behind.
  void hide() const;

  [[nodiscard]] FabricDomain& domain() const { return *domain_; }
  [[nodiscard]] const Capabilities& capabilities() const { return domain_->capabilities(); }
  [[nodiscard]] fid_ep* endpoint() const { return endpoint_.get(); }
  [[nodiscard]] fid_cq* completions() const { return completions_.get(); }
  [[nodiscard]] void* slots_descriptor() const { return slots_descriptor_; }

  /// -1 if the provider has none to sleep on.
  [[nodiscard]] int wait_descriptor() const { return wait_descriptor_; }

  /// Readies the wait descriptor. False if there is work to do first.
  [[nodiscard]] bool may_wait();

 private:
  void open_completions(std::size_t size);
  void post_receives();
  void deliver(std::uint32_t slot, std::size_t size);
  bool take_error();
  void fail_all(const TransportError& error);
  void end_turn() noexcept;

  std::shared_ptr<FabricDomain> domain_;
  bool shared_;
  std::size_t receive_slots_;
  base::Mapping slots_;
  Receives receives_;
  Handle<fid_av> addresses_;
  Handle<fid_cq> completions_;
  Handle<fid_mr> slots_pinned_;
  Handle<fid_ep> endpoint_;
  std::vector<Attachment> attachments_;
  std::size_t attached_ = 0;
  std::map<std::string, fi_addr_t> peers_;
  void* slots_descriptor_ = nullptr;
  int wait_descriptor_ = -1;
  bool disarmed_ = false;
  std::mutex mutex_;
};

/// A connection's place on a port.
struct PortAttachment {
  /// On a port of its own, or on one that it shares with its group. Throws as Port does.
  static PortAttachment find(const std::shared_ptr<FabricDomain>& domain,
                             const TransportOptions& options);

  std::shared_ptr<Port> port;
  Port::Attachment* attachment = nullptr;
};

/// For the provider's error `code` in `what` it was doing.
TransportError provider_failure(std::ptrdiff_t code, std::string_view what);

}  // namespace rdmalib::fabric
