#pragma once

#include <gmock/gmock.h>

#include "tests/support/expectations.hpp"
#include "tests/support/inspect.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

/// The text that a function returns.
std::string call(const Lease& lease, std::string_view function, std::string_view input = "",
                 const CallOptions& options = {});

/// What a command prints inside an executor of libprobing.so.
inline std::string shell(const Lease& lease, std::string_view command) {
  return call(lease, "shell", command);
}

/// A user's folder, and a client of one kind of node: "private", "remote", "bubblewrap" or
/// "container".
class Site : public testing::TestWithParam<std::string> {
 protected:
  Site();

  /// It starts on first use, so a test can set `flags` and `client_options` first.
  Client& client();

  /// Of libprobing.so, unless the options name another library.
  Lease lease(LeaseOptions options = {});

  [[nodiscard]] static bool is_isolated() {
    return GetParam() != "private" && GetParam() != "remote";
  }

  /// Runs a command in the user's folder, where $CC compiles a shared library and $PROBING is the
  /// source of libprobing.so.
  void make(const std::string& command) const;

  TemporaryFolder user;
  TemporaryFolder home;
  LogBook log;
  Words flags;
  Words launcher;
  ClientOptions client_options{.peer_timeout = hang_timeout, .local_cores = 4, .log = log.sink()};
  std::optional<Manager> manager;

 private:
  std::optional<Client> client_;
};

struct AnyNode : Site {};
struct PlainNode : Site {};
struct IsolatedNode : Site {};

}  // namespace rfaas::test
