#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/control/key_file.hpp"

namespace rfaas::control {

struct Tenant {
  std::string name;
  std::string serial;           ///< Random, so that a key issued again differs from a revoked one.
  std::uint32_t max_cores = 0;  ///< 0 for no quota.

  [[nodiscard]] std::string identity() const { return name + ":" + serial; }
};

/// The owner's key, and what is derived from it. Tenants are listed, without secrets, in the file
/// KEY_FILE.tenants, which is read again each time. Failures throw Error.
class Keyring {
 public:
  /// Reads the owner's key file, the default one if `key_file` is empty, or creates it.
  explicit Keyring(const std::filesystem::path& key_file);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Credential& owner() const { return owner_; }

  /// The bearer token of the resource manager's HTTP API.
  [[nodiscard]] std::string http_token() const;

  [[nodiscard]] std::vector<Tenant> tenants() const;

  /// Nothing for the owner, a stranger, or a key that was revoked.
  [[nodiscard]] std::optional<Tenant> find_tenant(const std::string& identity) const;

  /// Nothing for a stranger, or a key that was revoked.
  [[nodiscard]] std::optional<Secret> secret_of(const std::string& identity) const;

  /// Lists a new tenant, and writes its key to the new file `output`.
  void issue(const std::string& name, std::uint32_t max_cores,
             const std::filesystem::path& output) const;
  void revoke(const std::string& name) const;

 private:
  [[nodiscard]] Secret derive(const std::string& purpose) const;
  [[nodiscard]] std::filesystem::path tenants_file() const;
  void store(const std::vector<Tenant>& tenants) const;

  std::filesystem::path file_;
  Credential owner_;
};

}  // namespace rfaas::control
