#include "common/control/digest.hpp"

// The EVP interface loads OpenSSL's providers on first use, which takes longer than a whole cold
// start. The 1.1 interface runs the same assembly with no set-up.
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

namespace rfaas::control {

wire::Digest sha256(base::Bytes bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

Sha256::Sha256() : state_(std::make_unique<SHA256_CTX>()) { SHA256_Init(state_.get()); }
Sha256::~Sha256() = default;

void Sha256::add(base::Bytes bytes) { SHA256_Update(state_.get(), bytes.data(), bytes.size()); }

wire::Digest Sha256::finish() {
  wire::Digest digest{};
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), state_.get());
  return digest;
}

}  // namespace rfaas::control
