#pragma once

#include <rdma/fi_endpoint.h>

#include <vector>

#include "rdmalib/transport/fabric/layout.hpp"

namespace rdmalib::fabric {

/// What the provider is given with an operation, and gives back when that completes.
struct Context {
  static constexpr std::uint32_t receive = UINT32_MAX;

  fi_context2 providers_own;  ///< Serves FI_CONTEXT too.
  std::uint32_t attachment;   ///< Of the connection that started it, or `receive`.
  std::uint32_t index;
};

/// Keeps an endpoint's receive slots posted.
class Receives {
 public:
  Receives() = default;
  Receives(base::MutableBytes slots, void* descriptor);

  /// Posts the free slots, as far as the provider takes them. Returns 0 or its error.
  std::ptrdiff_t replenish(fid_ep* endpoint);
  [[nodiscard]] bool has_free_slots() const { return !free_.empty(); }
  [[nodiscard]] bool runs_low() const { return free_.size() > spare_receives; }

  /// A receive has completed. Its bytes last until the next `replenish`.
  const std::byte* take(std::uint32_t slot) {
    free_.push_back(slot);
    return static_cast<const std::byte*>(receives_[slot].vector.iov_base);
  }

 private:
  /// All that the provider may look at until the receive completes.
  struct Receive {
    Context context;
    iovec vector;
    void* descriptor;
  };

  std::vector<Receive> receives_;
  std::vector<std::uint32_t> free_;
};

}  // namespace rdmalib::fabric
