#include <cstdlib>

#include "tests/fabric/rig.hpp"
#include "tests/support/folder.hpp"

namespace rdmalib::test {
namespace {

/// libfabric reads its variables when it starts, in this process and in those that it starts.
class ProviderSettings : public testing::Environment {
  void SetUp() override {
    ::setenv("FI_PROVIDER_PATH", rfaas::test::built_file("tests/providers").c_str(), 1);
    // Or each endpoint of ofi_rxm spends most of a test's time filling its pools.
    ::setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);
    ::setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", 0);
    ::setenv("FI_UNIVERSE_SIZE", "16", 0);  // Or verbs wants a larger queue than Soft-RoCE has.
  }
};

[[maybe_unused]] const auto* const provider_settings =
    testing::AddGlobalTestEnvironment(new ProviderSettings);

Backend on_loopback(const std::string& name, const fabric::Choice& choice) {
  return {name, TransportKind::Fabric, [] { return loopback_ip; }, {}, options_for(choice)};
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(
    Fabric, Conformance,
    testing::Values(
        on_loopback("tcp", {"tcp", "lo"}), on_loopback("net", {"net", "lo"}),

        on_loopback("shm", {"shm", "shm"}), on_loopback("like_efa", {"strict", "like_efa"}),
        on_loopback("like_cxi", {"strict", "like_cxi"}), on_loopback("least", {"strict", "least"}),
        Backend{"verbs", TransportKind::Fabric, rdma_address, {}, options_for({"verbs;ofi_rxm"})}),
    backend_name);

}  // namespace rdmalib::test
