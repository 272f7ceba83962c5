#pragma once

#include <sys/socket.h>

#include "rdmalib/transport/fabric/fabric.hpp"
#include "rdmalib/transport/fabric/library.hpp"

namespace rdmalib::fabric {

/// What a provider demands and grants, as far as the transport cares.
struct Capabilities {
  explicit Capabilities(const fi_info& info);

  bool local_regions;      ///< FI_MR_LOCAL
  bool virtual_addresses;  ///< FI_MR_VIRT_ADDR
  bool provider_keys;      ///< FI_MR_PROV_KEY
  bool endpoint_regions;   ///< FI_MR_ENDPOINT
  std::uint64_t key_mask;  ///< The bits that a key of our choosing may have.
  std::size_t inject_size;
  std::size_t vectors;
  std::size_t max_transfer;
  std::size_t requests;
  std::size_t receives;
  /// A message, a read or a write cannot overtake the data of an earlier write.
  bool writes_keep_order;
};

/// The best match for `choice`, for an end at the IP `address`. With an `address_format`, only
/// those that have it. Throws TransportError that says what there is instead.
Info choose_provider(const Choice& choice, const std::string& address,
                     std::uint32_t address_format = FI_FORMAT_UNSPEC);

DomainInfo describe(const fi_info& info);

/// Empty for anything but an IP address.
std::string ip_text(const sockaddr& address);

}  // namespace rdmalib::fabric
