#include "cli/doctor/fabric.hpp"

#include <fmt/core.h>

#include <set>

#include "rdmalib/transport/fabric/fabric.hpp"

namespace rfaas::cli::checks {

Finding check_fabric(const ClientFlags& flags) {
  const rdmalib::FabricChoice choice{flags.options.fabric_provider, flags.options.fabric_domain};
  const bool needed = flags.transport == Transport::Fabric || !choice.empty();
  try {
    std::set<std::string> seen;
    std::string listed;
    for (const rdmalib::fabric::Device& device : rdmalib::fabric::devices(choice)) {
      const std::string name = fmt::format("{} on {}", device.provider, device.domain);
      if (seen.insert(name).second) listed += (listed.empty() ? "" : ", ") + name;
    }
    return {"fabric", Verdict::Ok, "libfabric has " + listed};
  } catch (const rdmalib::TransportError& error) {
    if (!needed) {
      return {"fabric", Verdict::Ok,
              fmt::format("only --transport fabric would need it: {}", error.what())};
    }
    return {"fabric", Verdict::Broken, error.what(),
            "install a libfabric that has the card's provider, and name one that rfaas devices "
            "lists; FI_LOG_LEVEL=info says why a provider is left out"};
  }
}

}  // namespace rfaas::cli::checks
