#include "common/control/keyring.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/control/secret_file.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

constexpr std::size_t max_name_size = 64;

bool is_tenant_name(std::string_view name) {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@";
  return !name.empty() && name.size() <= max_name_size && name != owner_identity &&
         name.find_first_not_of(letters) == std::string_view::npos;
}

std::optional<Tenant> parse_tenant(const std::vector<std::string>& words) {
  if (words.size() != 3 || !is_tenant_name(words[0])) return std::nullopt;
  Tenant tenant{words[0], words[1]};
  const char* end = words[2].data() + words[2].size();
  const auto parsed = std::from_chars(words[2].data(), end, tenant.max_cores);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return tenant;
}

/// Keeps two commands that change the list at once from losing one of the changes. A file system
/// that has no locks goes without.
base::Descriptor lock(const std::filesystem::path& list) {
  const std::string name = list.string() + ".lock";
  base::Descriptor file(::open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  while (::flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return file;
}

}  // namespace

Keyring::Keyring(const std::filesystem::path& key_file)
    : file_(std::filesystem::absolute(key_file_path(key_file))) {
  if (!read_secret_file(file_)) {
    Credential fresh{std::string(owner_identity)};
    base::fill_random(fresh.secret);
    create_key_file(file_, fresh);
  }
  owner_ = read_key_file(file_);
  if (owner_.identity != owner_identity) {
    throw Error(
        ErrorCode::InvalidSettings,
        fmt::format("{} is the key of the tenant '{}', and this needs the owner's key",
                    base::printable(file_.string()), base::printable(tenant_of(owner_.identity))));
  }
}

std::string Keyring::http_token() const { return to_hex(derive("rfaas 1 http token")); }

std::vector<Tenant> Keyring::tenants() const {
  const std::optional<std::string> text = read_secret_file(tenants_file());
  if (!text) return {};
  const auto invalid = [this](std::string_view why) {
    return Error(ErrorCode::InvalidSettings,
                 fmt::format("cannot use {}: {}", base::printable(tenants_file().string()), why));
  };
  const Lines lines = split_lines(*text);
  if (lines.empty() || lines[0] != Lines::value_type{"rfaas-tenants", "1"}) {
    throw invalid("it does not start with 'rfaas-tenants 1'");
  }
  std::vector<Tenant> all;
  for (const auto& words : std::span(lines).subspan(1)) {
    std::optional<Tenant> tenant = parse_tenant(words);
    if (!tenant) {
      throw invalid(fmt::format("the line for '{}' is not NAME SERIAL CORES",
                                base::printable(words.front())));
    }
    all.push_back(std::move(*tenant));
  }
  return all;
}

std::optional<Tenant> Keyring::find_tenant(const std::string& identity) const {
  if (identity == owner_identity) return std::nullopt;
  for (Tenant& tenant : tenants()) {
    if (tenant.identity() == identity) return std::move(tenant);
  }
  return std::nullopt;
}

std::optional<Secret> Keyring::secret_of(const std::string& identity) const {
  if (identity == owner_identity) return owner_.secret;
  if (!find_tenant(identity)) return std::nullopt;
  return derive("rfaas 1 tenant " + identity);
}

void Keyring::issue(const std::string& name, std::uint32_t max_cores,
                    const std::filesystem::path& output) const {
  if (!is_tenant_name(name)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("'{}' cannot name a tenant: use 1 to {} letters, digits and . _ - @, "
                            "other than '{}'",
                            base::printable(name), max_name_size, owner_identity));
  }
  const base::Descriptor held = lock(tenants_file());
  std::vector<Tenant> all = tenants();
  if (std::ranges::find(all, name, &Tenant::name) != all.end()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the tenant '{}' already has a key (revoke it first)", name));
  }
  all.push_back({name, to_hex(random_id()), max_cores});
  const std::string identity = all.back().identity();
  if (!create_key_file(output, {identity, derive("rfaas 1 tenant " + identity)})) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("{} already exists (name another file)",
                                                        base::printable(output.string())));
  }
  store(all);
}

void Keyring::revoke(const std::string& name) const {
  const base::Descriptor held = lock(tenants_file());
  std::vector<Tenant> all = tenants();
  if (std::erase_if(all, [&name](const Tenant& tenant) { return tenant.name == name; }) == 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("there is no tenant '{}' (rfaas keys list shows those that there are)",
                            base::printable(name)));
  }
  store(all);
}

Secret Keyring::derive(const std::string& purpose) const {
  Secret derived{};
  if (HMAC(EVP_sha256(), owner_.secret.data(), static_cast<int>(owner_.secret.size()),
           reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
           reinterpret_cast<unsigned char*>(derived.data()), nullptr) == nullptr) {
    throw Error(ErrorCode::SystemError, "OpenSSL cannot compute HMAC-SHA-256");
  }
  return derived;
}

std::filesystem::path Keyring::tenants_file() const { return file_.string() + ".tenants"; }

void Keyring::store(const std::vector<Tenant>& tenants) const {
  std::string text = "rfaas-tenants 1\n# name, serial number, quota of cores (0 for none)\n";
  for (const Tenant& tenant : tenants) {
    text += fmt::format("{} {} {}\n", tenant.name, tenant.serial, tenant.max_cores);
  }
  write_secret_file(tenants_file(), text, IfPresent::Replace);
}

}  // namespace rfaas::control
