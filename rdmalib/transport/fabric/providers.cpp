#include "rdmalib/transport/fabric/providers.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "rdmalib/transport/fabric/layout.hpp"
#include "rdmalib/transport/fabric/slingshot.hpp"

namespace rdmalib::fabric {
namespace {

/// 1.11 has all that is used here, but below 1.18 efa leaves the RDMA of its older cards off.
std::uint32_t api_version() {
  return std::min<std::uint32_t>(libfabric().version(), FI_VERSION(1, 18));
}

/// Asks for little and offers to do much, so that every provider can answer. No order is asked
/// for, since that can slow a card down: what comes unasked is used.
Info make_hints(const std::string& provider) {
  Info hints(libfabric().dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = max_packet_size;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  // With no order, shm lets a peer reach into this process even after the endpoint has closed.
  if (provider == "shm") hints->tx_attr->msg_order = FI_ORDER_SAW | FI_ORDER_WAW | FI_ORDER_RAW;
  // cxi reuses both its addresses and its keys, so a late write could find a later region.
  if (provider == "cxi") hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
  // Unless it is asked for other hosts alone, efa adds an shm endpoint to each of its own. That has
  // no wait descriptor, leaves a file behind when it is killed, and may read after it has closed.
  if (provider == "efa") hints->caps |= FI_REMOTE_COMM;
  return hints;
}

bool has_own_hints(const std::string& provider) {
  return provider == "shm" || provider == "cxi" || provider == "efa";
}

/// Null if there is none. Providers disagree on what a node or a domain in the hints means, so
/// those are looked for in the answer.
Info list_all(const std::string& provider) {
  const Info hints = make_hints(provider);
  const SignalGuard signals;
  fi_info* first = nullptr;
  const int result = libfabric().getinfo(api_version(), nullptr, nullptr, 0, hints.get(), &first);
  if (result != -FI_ENODATA) require(result, "list libfabric's providers");
  return Info(first);
}

std::string text_of(const char* name) { return name != nullptr ? name : ""; }

bool has_ip_format(const fi_info& info) {
  return info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
         info.addr_format == FI_SOCKADDR_IN6 || info.addr_format == FI_SOCKADDR_IB;
}

std::string ip_of(const fi_info& info) {
  if (!has_ip_format(info) || info.src_addr == nullptr) return {};
  return ip_text(*static_cast<const sockaddr*>(info.src_addr));
}

bool same_interface(const std::string& left, const std::string& right) {
  return left == right || (left.starts_with("127.") && right.starts_with("127."));
}

/// The entries that can be used, whatever their provider.
std::vector<const fi_info*> in_domain(const Info& list, const std::string& domain) {
  std::vector<const fi_info*> found;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    const std::string ip = ip_of(*info);
    if (ip.starts_with("fe80:") || info->ep_attr->max_msg_size < max_packet_size) continue;
    // It shares its names with the efa fabric, but not its protocol, and has limits that fi_info
    // does not show.
    if (text_of(info->fabric_attr->name) == "efa-direct") continue;
    if (domain.empty() || domain == text_of(info->domain_attr->name)) found.push_back(info);
  }
  return found;
}

[[noreturn]] void throw_no_match(const Choice& choice, const std::string& address) {
  std::string wanted = choice.provider.empty() ? "provider" : "provider '" + choice.provider + "'";
  if (!choice.domain.empty()) {
    wanted += " with the domain '" + choice.domain + "'";
  } else if (choice.provider.empty() && !choice.card.empty()) {
    wanted += " for the card " + choice.card;
  } else if (choice.provider.empty() && !address.empty()) {
    wanted += " at " + address;
  }
  std::set<std::string> others;
  std::string listed;
  const Info all = list_all({});
  for (const fi_info* info : in_domain(all, {})) {
    const DomainInfo device = describe(*info);
    const std::string name = fmt::format("{} on {}", device.provider, device.domain);
    if (others.insert(name).second) listed += (listed.empty() ? "" : ", ") + name;
  }
  throw TransportError(
      TransportError::Cause::Unavailable,
      base::printable(fmt::format("libfabric has no usable {} here; it has {}", wanted,
                                  listed.empty() ? "none at all" : listed)));
}

bool has_mr_mode(const fi_info& info, int bit) { return (info.domain_attr->mr_mode & bit) != 0; }

bool grants_write_order(const fi_info& info, std::size_t size) {
  const std::uint64_t order = info.tx_attr->msg_order & info.rx_attr->msg_order;
  return (order & FI_ORDER_SAW) != 0 && (order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW)) != 0 &&
         (order & (FI_ORDER_RAW | FI_ORDER_RMA_RAW)) != 0 &&
         std::min(info.ep_attr->max_order_waw_size, info.ep_attr->max_order_raw_size) >= size;
}

std::uint64_t mask_of(std::size_t bytes) {
  return bytes == 0 || bytes >= 8 ? ~std::uint64_t{0} : (std::uint64_t{1} << (8 * bytes)) - 1;
}

}  // namespace

Capabilities::Capabilities(const fi_info& info)
    : local_regions(has_mr_mode(info, FI_MR_LOCAL)),
      virtual_addresses(has_mr_mode(info, FI_MR_VIRT_ADDR)),
      provider_keys(has_mr_mode(info, FI_MR_PROV_KEY)),
      endpoint_regions(has_mr_mode(info, FI_MR_ENDPOINT)),
      key_mask(mask_of(info.domain_attr->mr_key_size)),
      inject_size(info.tx_attr->inject_size),
      vectors(std::clamp<std::size_t>(info.tx_attr->iov_limit, 1, max_vectors)),
      max_transfer(std::min(info.ep_attr->max_msg_size, std::size_t{1} << 30)),
      requests(std::clamp<std::size_t>(info.tx_attr->size, 1, max_requests)),
      receives(std::clamp<std::size_t>(info.rx_attr->size, 1, max_receives)),
      writes_keep_order(grants_write_order(info, max_transfer)) {}

std::string ip_text(const sockaddr& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.sa_family == AF_INET) {
    const in_addr& ip = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    ::inet_ntop(AF_INET, &ip, text.data(), text.size());
  } else if (address.sa_family == AF_INET6) {
    const in6_addr& ip = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
    ::inet_ntop(AF_INET6, &ip, text.data(), text.size());
  }
  return text.data();
}

DomainInfo describe(const fi_info& info) {
  return {text_of(info.fabric_attr->prov_name), text_of(info.domain_attr->name), ip_of(info)};
}

Info choose_provider(const Choice& choice, const std::string& address,
                     std::uint32_t address_format) {
  const Info list = list_all(choice.provider);
  const auto elsewhere = [&](const fi_info* info) {
    return has_ip_format(*info) && !same_interface(ip_of(*info), address);
  };
  std::vector<const fi_info*> found = in_domain(list, choice.domain);
  const auto off_card = [&](const fi_info* info) {
    return !is_domain_of(describe(*info).domain, choice.card);
  };
  std::erase_if(found, [&](const fi_info* info) {
    if (address_format != FI_FORMAT_UNSPEC && info->addr_format != address_format) return true;
    if (!choice.is_named() && !choice.card.empty()) return off_card(info);
    // Unless it is named, an interface other than the address's own is never opened, and neither
    // is a provider that cannot leave this host.
    return !choice.is_named() && (elsewhere(info) || describe(*info).provider == "shm");
  });
  if (found.empty()) throw_no_match(choice, address);
  const fi_info* best = *std::ranges::min_element(found, {}, [&](const fi_info* info) {
    const bool layered =
        ::strcasecmp(describe(*info).provider.c_str(), choice.provider.c_str()) != 0;
    // ofi_rxd makes plain datagrams reliable in software, and is far slower than the others.
    const bool last_resort = describe(*info).provider.ends_with(";ofi_rxd");
    return std::tuple(off_card(info), last_resort, elsewhere(info), layered);
  });
  if (const DomainInfo device = describe(*best);
      has_own_hints(device.provider) && choice.provider != device.provider) {
    return choose_provider({device.provider, device.domain}, address, address_format);
  }

  Info chosen(libfabric().dupinfo(best));
  if (!chosen) throw std::bad_alloc();
  chosen->tx_attr->op_flags = 0;  // Each operation says when it counts as complete.
  const Capabilities capabilities(*chosen);
  chosen->tx_attr->size = std::min(chosen->tx_attr->size, 2 * max_requests);  // Injected ones too.
  chosen->rx_attr->size = std::min(chosen->rx_attr->size, std::bit_ceil(capabilities.receives));
  if (const auto key = slingshot_key(describe(*chosen).domain)) {
    fi_domain_attr& domain = *chosen->domain_attr;
    std::free(domain.auth_key);  // NOLINT(*-no-malloc): fi_freeinfo frees it, as it does the next.
    domain.auth_key = static_cast<std::uint8_t*>(std::malloc(sizeof *key));  // NOLINT(*-no-malloc)
    if (domain.auth_key == nullptr) throw std::bad_alloc();
    std::memcpy(domain.auth_key, &*key, domain.auth_key_size = sizeof *key);
  }
  return chosen;
}

std::vector<DomainInfo> devices(const Choice& choice) {
  const Info list = list_all(choice.provider);
  std::vector<DomainInfo> found;
  for (const fi_info* info : in_domain(list, choice.domain)) found.push_back(describe(*info));
  if (found.empty()) throw_no_match(choice, {});
  return found;
}

}  // namespace rdmalib::fabric
