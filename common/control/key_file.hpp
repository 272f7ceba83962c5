#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

namespace rfaas::control {

using Secret = std::array<std::byte, 32>;

/// The identity of the key that the first server makes. A tenant's is "NAME:SERIAL".
inline constexpr std::string_view owner_identity = "owner";

/// Who someone is, and the secret that proves it.
struct Credential {
  std::string identity;
  Secret secret{};
};

/// An identity without its serial number.
std::string tenant_of(std::string_view identity);

/// `file`, or if that is empty $RFAAS_KEY_FILE, or else rfaas/key in the XDG config folder.
std::filesystem::path key_file_path(const std::filesystem::path& file);

/// Reads a key file: the default one if `file` is empty. Throws Error.
Credential read_key_file(const std::filesystem::path& file);

/// False, with nothing changed, if the file exists. Throws Error.
bool create_key_file(const std::filesystem::path& file, const Credential& credential);

}  // namespace rfaas::control
