#include "common/control/key_file.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/control/secret_file.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

constexpr std::size_t max_identity_size = 128;

std::filesystem::path path_from_environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string value_of(const Lines& lines, std::string_view name) {
  for (const auto& words : lines) {
    if (words.size() == 2 && words[0] == name) return words[1];
  }
  return {};
}

}  // namespace

std::string tenant_of(std::string_view identity) {
  return std::string(identity.substr(0, identity.find(':')));
}

std::filesystem::path key_file_path(const std::filesystem::path& file) {
  if (!file.empty()) return file;
  if (auto named = path_from_environment("RFAAS_KEY_FILE"); !named.empty()) return named;
  if (const auto config = path_from_environment("XDG_CONFIG_HOME"); config.is_absolute()) {
    return config / "rfaas/key";
  }
  if (const auto home = path_from_environment("HOME"); !home.empty()) {
    return home / ".config/rfaas/key";
  }
  throw Error(ErrorCode::InvalidSettings,
              "cannot tell where the key file is: set RFAAS_KEY_FILE, XDG_CONFIG_HOME or HOME");
}

Credential read_key_file(const std::filesystem::path& file) {
  const std::filesystem::path path = key_file_path(file);
  const auto invalid = [&path](std::string_view why) {
    return Error(ErrorCode::InvalidSettings,
                 fmt::format("the key file {} {}", base::printable(path.string()), why));
  };
  const std::optional<std::string> text = read_secret_file(path);
  if (!text) {
    throw invalid(
        "does not exist (the first manager creates it: copy it from there, or name it with "
        "RFAAS_KEY_FILE)");
  }
  const Lines lines = split_lines(*text);
  const std::string version = value_of(lines, "rfaas-key");
  if (version.empty()) throw invalid("is not an rFaaS key: it has no line 'rfaas-key 1'");
  if (version != "1") throw invalid("is in a newer format than this release reads");
  Credential credential{value_of(lines, "identity")};
  if (credential.identity.empty() || credential.identity.size() > max_identity_size ||
      !from_hex(value_of(lines, "secret"), credential.secret)) {
    throw invalid("is damaged: it needs an identity and a secret of 64 hexadecimal digits");
  }
  return credential;
}

bool create_key_file(const std::filesystem::path& file, const Credential& credential) {
  return write_secret_file(file,
                           fmt::format("rfaas-key 1\nidentity {}\nsecret {}\n", credential.identity,
                                       to_hex(credential.secret)),
                           IfPresent::Keep);
}

}  // namespace rfaas::control
