#include <fstream>
#include <future>

#include "common/control/digest.hpp"
#include "common/control/ids.hpp"
#include "common/control/keyring.hpp"
#include "tests/control/loop_helpers.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::control::test {
namespace {

namespace fs = std::filesystem;

class Keys : public testing::Test {
 protected:
  void write(const std::string& text) const {
    std::ofstream(file) << text;
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  }
  testing::AssertionResult is_refused(std::string_view words) const {
    return throws([this] { read_key_file(file); }, ErrorCode::InvalidSettings, words);
  }

  rfaas::test::TemporaryFolder folder;
  fs::path file = folder / "key";
};

TEST_F(Keys, ServersThatRaceAgreeOnOnePrivateKey) {
  file = folder / "config/rfaas/key";
  std::vector<std::future<Secret>> servers(8);
  for (auto& server : servers) {
    server = std::async(std::launch::async, [this] { return Keyring(file).owner().secret; });
  }
  for (auto& server : servers) {
    const Secret secret = server.get();
    EXPECT_EQ(secret, read_key_file(file).secret);
  }
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(file.parent_path()), {}), 1);
}

TEST_F(Keys, AKeyThatOthersCanReadIsRefused) {
  const Keyring keys(file);
  fs::permissions(file, fs::perms::group_read, fs::perm_options::add);
  EXPECT_TRUE(is_refused("chmod 600"));
}

TEST_F(Keys, AByteOrderMarkAndCrlfChangeNothing) {
  write("\xEF\xBB\xBFrfaas-key 1\r\nidentity owner\r\nsecret " + std::string(64, 'A') + "\r\n");
  EXPECT_EQ(read_key_file(file).identity, "owner");
  EXPECT_EQ(to_hex(read_key_file(file).secret), std::string(64, 'a'));
}

TEST_F(Keys, ABadFileIsExplainedAndLeftAlone) {
  EXPECT_TRUE(is_refused("does not exist"));
  write("");
  EXPECT_TRUE(is_refused("not an rFaaS key"));
  write("rfaas-key 2\n");
  EXPECT_TRUE(is_refused("newer format"));
  write("rfaas-key 1\nidentity owner\nsecret 12\n");
  EXPECT_TRUE(throws([this] { Keyring{file}; }, ErrorCode::InvalidSettings, "damaged"));
  EXPECT_TRUE(is_refused("damaged"));
}

TEST_F(Keys, ATenantsKeyWorksUntilItIsRevokedAndNeverAgain) {
  const Keyring keys(file);
  keys.issue("alice", 4, folder / "alice");
  const Credential alice = read_key_file(folder / "alice");
  EXPECT_EQ(keys.secret_of(alice.identity), alice.secret);
  EXPECT_NE(alice.secret, keys.owner().secret);
  EXPECT_EQ(keys.find_tenant(alice.identity).value_or(Tenant{}).max_cores, 4);

  keys.revoke("alice");
  keys.issue("alice", 0, folder / "alice-again");
  EXPECT_FALSE(keys.secret_of(alice.identity));
  EXPECT_NE(read_key_file(folder / "alice-again").secret, alice.secret);
}

TEST_F(Keys, IssuingRefusesBadNamesDuplicatesAndExistingFiles) {
  const Keyring keys(file);
  keys.issue("alice", 0, folder / "alice");
  const auto refuses = [&](const std::string& name, const fs::path& output, const char* words) {
    return throws([&] { keys.issue(name, 0, output); }, ErrorCode::InvalidArgument, words);
  };
  for (const char* name : {"", "owner", "a b", "a:b", "a\nb"}) {
    EXPECT_TRUE(refuses(name, folder / "new", "cannot name a tenant"));
  }
  EXPECT_TRUE(refuses("alice", folder / "new", "already has a key"));
  EXPECT_TRUE(refuses("bob", file, "already exists"));
  EXPECT_EQ(keys.tenants().size(), 1);
  EXPECT_TRUE(throws([&] { Keyring{folder / "alice"}; }, ErrorCode::InvalidSettings, "owner's"));
}

TEST_F(Keys, TheHttpTokenFollowsFromTheKeyWithoutRevealingIt) {
  const Keyring keys(file);
  EXPECT_EQ(keys.http_token(), Keyring(file).http_token());
  EXPECT_NE(keys.http_token(), Keyring(folder / "other").http_token());
  EXPECT_NE(keys.http_token(), to_hex(keys.owner().secret));
}

TEST(Digests, MatchTheStandardsExample) {
  EXPECT_EQ(to_hex(sha256(std::as_bytes(std::span("abc", 3)))),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace rfaas::control::test
