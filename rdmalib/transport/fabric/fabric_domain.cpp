#include "rdmalib/transport/fabric/fabric_domain.hpp"

#include <fmt/core.h>

#include <map>
#include <typeinfo>

#include "base/os/descriptor.hpp"
#include "base/os/locks.hpp"
#include "base/text.hpp"

namespace rdmalib::fabric {
namespace {

class FabricRegion final : public Region {
 public:
  FabricRegion(std::shared_ptr<FabricDomain> domain, const Memory& memory, std::uint64_t key,
               Handle<fid_mr> shared)
      : Region(memory), domain_(std::move(domain)), key_(key), shared_(std::move(shared)) {}

  ~FabricRegion() override {
    if (domain_->inherited()) return;
    for (const auto& user : users_) {
      if (const auto bindings = user.lock()) bindings->forget(key_);
    }
  }

  static const FabricRegion& in(const FabricDomain& domain, const Region& region) {
    if (typeid(region) == typeid(FabricRegion)) {
      const auto& ours = static_cast<const FabricRegion&>(region);
      if (ours.domain_.get() == &domain) return ours;
    }
    throw std::invalid_argument("the region is registered in another domain than the connection's");
  }

  /// Ours, which unlike a provider's is never used twice.
  [[nodiscard]] std::uint64_t key() const { return key_; }

  /// Null where regions belong to endpoints, or if the provider need not know of this one.
  [[nodiscard]] fid_mr* shared() const { return shared_.get(); }

  void add_user(std::weak_ptr<Bindings> user) const {
    const base::Lock lock(mutex_);
    std::erase_if(users_, [](const auto& earlier) { return earlier.expired(); });
    users_.push_back(std::move(user));
  }

 private:
  std::shared_ptr<FabricDomain> domain_;
  std::uint64_t key_;
  Handle<fid_mr> shared_;
  mutable base::Mutex mutex_;
  mutable std::vector<std::weak_ptr<Bindings>> users_ RFAAS_GUARDED_BY(mutex_);
};

std::uint64_t access_flags(Access access, const Capabilities& capabilities) {
  std::uint64_t flags = 0;
  if (capabilities.local_regions) {
    if (allows(access, Access::LocalRead)) flags |= FI_SEND | FI_WRITE;
    if (allows(access, Access::LocalWrite) || peers_may_change(access)) flags |= FI_RECV | FI_READ;
  }
  if (allows(access, Access::RemoteRead)) flags |= FI_REMOTE_READ;
  if (allows(access, Access::RemoteWrite)) flags |= FI_REMOTE_WRITE;
  return flags;
}

bool needs_pin(const Memory& memory, const Capabilities& capabilities) {
  return !memory.bytes.empty() && access_flags(memory.access, capabilities) != 0;
}

}  // namespace

std::shared_ptr<FabricDomain> FabricDomain::of(const Choice& choice, const std::string& address,
                                               std::uint32_t address_format) {
  static base::Mutex mutex;
  static std::map<std::vector<std::string>, std::weak_ptr<FabricDomain>> open;
  const auto still_open = [](const std::weak_ptr<FabricDomain>& known) {
    auto domain = known.lock();
    return domain && !domain->inherited() ? domain : nullptr;
  };
  const base::Lock lock(mutex);
  auto& by_question =
      open[{choice.provider, choice.domain, choice.card, address, std::to_string(address_format)}];
  if (auto domain = still_open(by_question)) return domain;

  Info info = choose_provider(choice, address, address_format);
  const DomainInfo device = describe(*info);
  auto& by_answer = open[{device.provider, device.domain, device.ip_address}];
  auto domain = still_open(by_answer);
  if (!domain) domain = std::make_shared<FabricDomain>(std::move(info));
  by_question = by_answer = domain;
  return domain;
}

FabricDomain::FabricDomain(Info info) : info_(std::move(info)), capabilities_(*info_) {
  const DomainInfo device = describe(*info_);
  const std::string action =
      fmt::format("open the domain {} of the provider {}", device.domain, device.provider);
  const SignalGuard signals;
  fabric_ = opened<fid_fabric>(
      action, [&](auto made) { return libfabric().fabric(info_->fabric_attr, made, nullptr); });
  domain_ = opened<fid_domain>(
      action, [&](auto made) { return fi_domain(fabric_.get(), info_.get(), made, nullptr); });
}

Handle<fid_mr> FabricDomain::pin(const Memory& memory, fid_ep* endpoint) const {
  constexpr int most_collisions = 64;
  fid_mr* made = nullptr;
  int result = -FI_ENOKEY;
  for (int i = 0; i < most_collisions && result == -FI_ENOKEY; ++i) {
    // Anyone on the fabric can try a key, so those of our choosing are hard to guess.
    std::uint64_t key = 0;
    if (!capabilities_.provider_keys) base::fill_random(std::as_writable_bytes(std::span(&key, 1)));
    result = fi_mr_reg(get(), memory.bytes.data(), memory.bytes.size(),
                       access_flags(memory.access, capabilities_), 0, key & capabilities_.key_mask,
                       0, &made, nullptr);
  }
  if (result == -FI_EFAULT || result == -FI_EOPNOTSUPP) return {};
  const std::string action = fmt::format("pin {}", base::format_size(memory.bytes.size()));
  require(result, action);
  Handle<fid_mr> pinned(made);
  if (capabilities_.endpoint_regions && endpoint != nullptr) {
    require(fi_mr_bind(made, &endpoint->fid, 0), action);
    require(fi_mr_enable(made), action);
  }
  return pinned;
}

std::unique_ptr<Region> FabricDomain::register_memory(const Memory& memory) {
  Handle<fid_mr> shared;
  if (needs_pin(memory, capabilities_)) {
    shared = pin(memory, nullptr);
    if (!shared) return nullptr;
    // Each endpoint then pins it for itself. This was a trial, while the caller can still stage.
    if (capabilities_.endpoint_regions) shared.reset();
  }
  return std::make_unique<FabricRegion>(std::static_pointer_cast<FabricDomain>(shared_from_this()),
                                        memory, ++regions_made_, std::move(shared));
}

Bindings::Entry& Bindings::entry_for(const Region& region) {
  const FabricRegion& ours = FabricRegion::in(domain_, region);
  if (const auto known = entries_.find(ours.key()); known != entries_.end()) return known->second;
  Entry entry;
  if (domain_.capabilities().endpoint_regions &&
      needs_pin(region.memory(), domain_.capabilities())) {
    entry.own = domain_.pin(region.memory(), endpoint_);
    if (!entry.own) throw std::invalid_argument("the provider cannot pin this kind of memory");
  }
  // With room for every key, ending a region cannot fail.
  ended_.reserve(std::bit_ceil(ended_.size() + entries_.size() + 1));
  stuck_.reserve(std::bit_ceil(stuck_.size() + entries_.size() + 1));
  ours.add_user(weak_from_this());
  return entries_.emplace(ours.key(), std::move(entry)).first->second;
}

void* Bindings::descriptor(const Region& region) {
  fid_mr* pinned = FabricRegion::in(domain_, region).shared();
  if (domain_.capabilities().endpoint_regions) {
    const base::Lock lock(mutex_);
    pinned = entry_for(region).own.get();
  }
  return pinned != nullptr ? fi_mr_desc(pinned) : nullptr;
}

RemoteAddress Bindings::expose(const Region& region, std::optional<Offer>& first_time) {
  const FabricRegion& ours = FabricRegion::in(domain_, region);
  const Memory& memory = region.memory();
  const std::uint64_t address = base::address_of(memory.bytes.data());
  constexpr std::uint64_t page = 4096;
  const RemoteAddress start{page + address % page, ours.key()};

  const base::Lock lock(mutex_);
  Entry& entry = entry_for(region);
  if (!std::exchange(entry.offered, true)) {
    fid_mr* pinned = entry.own ? entry.own.get() : ours.shared();
    first_time = Offer{{start, memory.bytes.size(), memory.access},
                       {domain_.capabilities().virtual_addresses ? address : 0,
                        pinned != nullptr ? fi_mr_key(pinned) : 0}};
  }
  return start;
}

std::vector<std::uint64_t> Bindings::take_ended() {
  const base::Lock lock(mutex_);
  std::vector<std::uint64_t> keys = ended_;
  ended_.clear();
  has_ended_ = false;
  return keys;
}

void Bindings::forget(std::uint64_t key) {
  const base::Lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  if (!try_close(entry.own)) stuck_.push_back(std::move(entry.own));
  if (entry.offered) {
    ended_.push_back(key);
    has_ended_.store(true, std::memory_order_release);
  }
  entries_.erase(found);
}

void Bindings::release() {
  const base::Lock lock(mutex_);
  for (auto& [key, entry] : entries_) try_close(entry.own);
  for (Handle<fid_mr>& pinned : stuck_) try_close(pinned);
}

}  // namespace rdmalib::fabric
