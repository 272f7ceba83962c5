// libFuzzer's entry. RFAAS_FUZZ_TARGET names the target, all of whose decoders get each input.

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "tests/fuzz/decoders.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rfaas::fuzz;
  static const std::vector<Decoder> chosen = [] {
    const char* target = ::secure_getenv("RFAAS_FUZZ_TARGET");
    std::vector<Decoder> decoders = all_decoders();
    std::erase_if(decoders, [&](const Decoder& one) { return !target || one.target != target; });
    require(!decoders.empty(), "RFAAS_FUZZ_TARGET names a target");
    return decoders;
  }();
  for (const Decoder& decoder : chosen) decoder.accepts(std::as_bytes(std::span(data, size)));
  return 0;
}
