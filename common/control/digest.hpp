#pragma once

#include <memory>

#include "common/wire/records.hpp"

struct SHA256state_st;  // NOLINT(readability-identifier-naming): OpenSSL's name.

namespace rfaas::control {

wire::Digest sha256(base::Bytes bytes);

/// The same, of bytes that come in pieces.
class Sha256 {
 public:
  Sha256();
  Sha256(const Sha256&) = delete;
  Sha256& operator=(const Sha256&) = delete;
  ~Sha256();

  void add(base::Bytes bytes);
  [[nodiscard]] wire::Digest finish();

 private:
  std::unique_ptr<SHA256state_st> state_;
};

}  // namespace rfaas::control
