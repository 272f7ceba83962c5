// The content of a key file, and of the list of tenants.

#include "common/control/keyring.hpp"
#include "rfaas/error.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/folder.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rfaas;
  static const test::TemporaryFolder folder;
  static const control::Keyring keyring(folder / "key");
  const std::string file = folder.write("key.tenants", {reinterpret_cast<const char*>(data), size});
  std::filesystem::permissions(file, std::filesystem::perms::owner_all);

  const auto attempt = [](auto read) {
    try {
      read();
    } catch (const Error& error) {
      fuzz::require(error.code() == ErrorCode::InvalidSettings, "a bad file is named so");
    }
  };
  attempt(
      [&] { fuzz::require(!control::read_key_file(file).identity.empty(), "a key has a name"); });
  attempt([] {
    for (const control::Tenant& tenant : keyring.tenants()) {
      fuzz::require(control::tenant_of(tenant.identity()) == tenant.name, "a name is unambiguous");
      fuzz::require(tenant.name != control::owner_identity, "no tenant passes for the owner");
    }
  });
  return 0;
}
