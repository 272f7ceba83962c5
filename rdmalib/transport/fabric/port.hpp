#pragma once

#include <rdma/fi_endpoint.h>

#include "rdmalib/os/mapping.hpp"
#include "rdmalib/transport/fabric/fabric_domain.hpp"
#include "rdmalib/transport/fabric/layout.hpp"

namespace rdmalib::fabric {

/// What the provider is given with an operation, and gives back when that completes.
struct Context {
  fi_context2 providers_own;  ///< Serves FI_CONTEXT too.
  bool is_receive;
  std::uint32_t index;
};

/// An endpoint that serves one connection alone, with its completion queue and its slots. Closing
/// it is what stops the transfers of both ends, since there is no connection to break.
class Port {
 public:
  /// Throws TransportError or OutOfMemory.
  explicit Port(std::shared_ptr<FabricDomain> domain);
  Port(Port&&) noexcept = default;
  Port& operator=(Port&&) = delete;
  ~Port() { close(); }

  /// Afterwards the provider touches no memory and no Context that it was given.
  void close();

  [[nodiscard]] std::vector<std::byte> name() const;
  void set_peer(Bytes name);

  /// Once the peer is connected, removes what a killed process would leave behind.
  void hide() const;

  [[nodiscard]] FabricDomain& domain() const { return *domain_; }
  [[nodiscard]] const Terms& terms() const { return domain_->terms(); }
  [[nodiscard]] fid_ep* endpoint() const { return endpoint_.get(); }
  [[nodiscard]] fid_cq* completions() const { return completions_.get(); }
  [[nodiscard]] fi_addr_t peer() const { return peer_; }
  [[nodiscard]] Bindings& bindings() const { return *bindings_; }

  /// -1 if the provider has none to sleep on.
  [[nodiscard]] int wait_descriptor() const { return wait_descriptor_; }

  /// Readies the wait descriptor. False if there is work to do first.
  [[nodiscard]] bool may_wait() const;

  [[nodiscard]] std::byte* receive_slot(std::size_t index) const {
    return slots_.data() + index * slot_size;
  }
  [[nodiscard]] std::byte* send_slot(std::size_t index) const {
    return receive_slot(receive_slots + index);
  }
  [[nodiscard]] void* slots_descriptor() const { return slots_descriptor_; }

 private:
  void open_completions();

  std::shared_ptr<FabricDomain> domain_;
  Mapping slots_;
  Handle<fid_av> addresses_;
  Handle<fid_cq> completions_;
  Handle<fid_mr> slots_pinned_;
  Handle<fid_ep> endpoint_;
  std::shared_ptr<Bindings> bindings_;
  void* slots_descriptor_ = nullptr;
  fi_addr_t peer_ = FI_ADDR_NOTAVAIL;
  int wait_descriptor_ = -1;
};

}  // namespace rdmalib::fabric
