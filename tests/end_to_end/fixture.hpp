#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rdmalib/buffer.hpp"
#include "rfaas/rfaas.hpp"
#include "tests/support/expectations.hpp"
#include "tests/support/inspect.hpp"
#include "tests/support/manager.hpp"

namespace rfaas {

void PrintTo(Transport transport, std::ostream* out);  // NOLINT(readability-identifier-naming)

namespace test {

using namespace std::chrono_literals;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// $RFAAS_TEST_FABRIC. If it is set, the tests run on fabric alone, with this provider.
std::string fabric_provider();

/// Bytes that differ with their place and with the seed.
std::string pattern(std::size_t size, std::uint64_t seed = 0);

/// Says where they differ, and does not print megabytes.
testing::AssertionResult same_bytes(std::span<const char> got, std::span<const char> expected);

/// The one value that a function returns.
template <class T>
T result_of(const Function& function, const detail::In& in = {}, const CallOptions& options = {}) {
  T value{};
  EXPECT_EQ(function.execute(in, std::span(&value, 1), options), sizeof value);
  return value;
}

/// Whether `echo` returns a payload of this size unchanged.
testing::AssertionResult echoes(const Lease& lease, const CallOptions& options = {},
                                std::size_t size = 8);

pid_t executor_of(const Lease& lease, unsigned worker = 0);

/// Holds calls of the function `gated` until it is opened.
class Gate {
 public:
  /// The input for such a call.
  [[nodiscard]] const std::string& input() const { return path_; }

  /// Whether this many calls come to wait at it.
  [[nodiscard]] bool reached(std::size_t calls = 1) const;
  [[nodiscard]] std::size_t arrivals() const { return read_file(path_ + ".started").size(); }
  void open() const { folder_.write("gate", ""); }

 private:
  TemporaryFolder folder_;
  std::string path_ = folder_ / "gate";
};

/// A real executor manager with 4 cores, and a client of it. Each test runs on every transport.
class EndToEnd : public testing::TestWithParam<Transport> {
 protected:
  /// Both start on first use, so a test can set `flags`, `environment` or `client_options` first.
  Manager& manager();
  Client& client();

  /// Sets a node up for the transport under test.
  [[nodiscard]] static Words node_flags(Words others = {});

  /// On the transport under test. The library is named as test::library wants it.
  Lease lease_of(std::string_view library_name, LeaseOptions options = {});

  /// Whether the node comes to have all its cores free, and to serve a call on them.
  testing::AssertionResult manager_serves();

  /// Verbs runs in an emulated guest, which is a hundred times slower.
  [[nodiscard]] static bool emulated() { return on_a_card(); }

  /// Whether local memory must be registered with a device.
  [[nodiscard]] static bool on_a_card() {
    return GetParam() == Transport::Verbs || fabric_provider().starts_with("verbs");
  }

  /// Short, yet long enough that a busy machine does not reach it by itself.
  [[nodiscard]] static std::chrono::milliseconds short_timeout() {
    if (!emulated()) return 1500ms;
    return GetParam() == Transport::Fabric ? 12s : 4s;  // An endpoint takes seconds to open there.
  }

  TemporaryFolder home;
  LogBook log;
  Words flags;
  Words environment;
  ClientOptions client_options{.peer_timeout = hang_timeout, .log = log.sink()};

 private:
  std::optional<Manager> manager_;
  std::optional<Client> client_;
};

}  // namespace test
}  // namespace rfaas
