#pragma once

#include <vector>

#include "rdmalib/transport/transport.hpp"

/// The transport on libfabric's reliable datagram endpoints. docs/internals/transports.md has its
/// formats.
namespace rdmalib::fabric {

inline constexpr const char* provider_setting = "fabric_provider";
inline constexpr const char* domain_setting = "fabric_domain";

/// Which of libfabric's providers to use, and which of its domains. For an empty field a listener
/// takes what suits its card or its address, and the end that connects what suits the listener.
struct Choice {
  static Choice of(const Settings& settings, const std::optional<Card>& card = {});

  std::string provider{};
  std::string domain{};
  std::string card{};  ///< The device whose domain to take. It gives way to the other two.

  [[nodiscard]] bool is_named() const { return !provider.empty() || !domain.empty(); }
};

/// EFA's domains have "-rdm" after their device's name.
inline bool is_domain_of(const std::string& domain, const std::string& device) {
  return domain == device || domain == device + "-rdm";
}

/// A domain of this machine that the transport can use.
struct DomainInfo {
  std::string provider;
  std::string domain;
  std::string ip_address;  ///< Empty unless the provider addresses by IP.
};

/// In libfabric's order of preference. An empty field of `choice` allows any. It loads libfabric,
/// which is slow. If it cannot, or if there is no such domain, it throws TransportError that says
/// what there is instead.
std::vector<DomainInfo> devices(const Choice& choice = {});

}  // namespace rdmalib::fabric
