#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <unordered_map>
#include <vector>

#include "base/os/locks.hpp"
#include "rdmalib/transport/fabric/layout.hpp"
#include "rdmalib/transport/fabric/providers.hpp"

namespace rdmalib::fabric {

/// One provider's domain, which all of a process's connections there share.
class FabricDomain final : public Domain {
 public:
  /// The one that choose_provider picks, which may be open already. Asking libfabric takes
  /// milliseconds, so the answer is kept for as long as the domain is.
  static std::shared_ptr<FabricDomain> of(const Choice& choice, const std::string& address,
                                          std::uint32_t address_format = FI_FORMAT_UNSPEC);

  explicit FabricDomain(Info info);

  std::unique_ptr<Region> register_memory(const Memory& memory) override;

  /// Registers the memory with the provider, and binds it to `endpoint` if the provider wants
  /// that. Null for memory that cannot be pinned. Throws OutOfMemory or TransportError.
  [[nodiscard]] Handle<fid_mr> pin(const Memory& memory, fid_ep* endpoint) const;

  [[nodiscard]] fi_info& info() const { return *info_; }
  [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }
  [[nodiscard]] fid_fabric* fabric() const { return fabric_.get(); }
  [[nodiscard]] fid_domain* get() const { return domain_.get(); }
  [[nodiscard]] bool inherited() const { return mark_.inherited(); }

  std::atomic<std::size_t> endpoints{0};  ///< How many are open. Ports keep the count.

 private:
  base::ForkMark mark_;
  Info info_;
  Capabilities capabilities_;
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  std::atomic<std::uint64_t> regions_made_{0};
};

/// The regions that one endpoint has used. Its connection's thread calls it, and so does any thread
/// that ends one of them.
class Bindings : public std::enable_shared_from_this<Bindings> {
 public:
  Bindings(const FabricDomain& domain, fid_ep* endpoint) : domain_(domain), endpoint_(endpoint) {}

  /// What the provider needs beside a local piece of `region`. Like `expose`, it throws
  /// std::invalid_argument for a region of another domain.
  void* descriptor(const Region& region);

  /// The first time, it also gives the offer that the peer must be sent.
  RemoteAddress expose(const Region& region, std::optional<Offer>& first_time);

  /// The keys of exposed regions that have ended since the last time.
  [[nodiscard]] bool has_ended() const { return has_ended_.load(std::memory_order_acquire); }
  std::vector<std::uint64_t> take_ended();

  void forget(std::uint64_t key);

  /// Ends those of the endpoint's own registrations that the provider lets go.
  void release();

 private:
  struct Entry {
    Handle<fid_mr> own;  ///< Only where regions belong to endpoints.
    bool offered = false;
  };

  Entry& entry_for(const Region& region) RFAAS_REQUIRES(mutex_);

  const FabricDomain& domain_;
  fid_ep* endpoint_;
  base::Mutex mutex_;
  std::unordered_map<std::uint64_t, Entry> entries_ RFAAS_GUARDED_BY(mutex_);
  std::vector<Handle<fid_mr>> stuck_
      RFAAS_GUARDED_BY(mutex_);  ///< Ended, but the provider keeps them for the endpoint.
  std::vector<std::uint64_t> ended_ RFAAS_GUARDED_BY(mutex_);
  std::atomic<bool> has_ended_{false};
};

}  // namespace rdmalib::fabric
