#include "tests/end_to_end/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace rfaas {

void PrintTo(Transport transport, std::ostream* out) { *out << to_string(transport); }

namespace test {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

std::string fabric_provider() {
  const char* name = std::getenv("RFAAS_TEST_FABRIC");
  return name != nullptr ? name : "";
}

INSTANTIATE_TEST_SUITE_P(, EndToEnd,
                         testing::ValuesIn(fabric_provider().empty()
                                               ? std::vector{Transport::Shm, Transport::Tcp,
                                                             Transport::Verbs}
                                               : std::vector{Transport::Fabric}),
                         testing::PrintToStringParamName());

std::string pattern(std::size_t size, std::uint64_t seed) {
  std::string bytes(size + 8, '\0');
  for (std::size_t at = 0; at < size; at += 8) {
    const std::uint64_t word = (at + 1 + (seed << 32) + seed) * 0x9E37'79B9'7F4A'7C15;
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

AssertionResult same_bytes(std::span<const char> got, std::span<const char> expected) {
  if (got.size() != expected.size()) {
    return AssertionFailure() << got.size() << " bytes, not " << expected.size();
  }
  if (got.empty() || std::memcmp(got.data(), expected.data(), got.size()) == 0)
    return AssertionSuccess();
  return AssertionFailure() << "byte " << std::ranges::mismatch(got, expected).in1 - got.begin()
                            << " of " << got.size() << " differs";
}

AssertionResult echoes(const Lease& lease, const CallOptions& options, std::size_t size) {
  const std::string in = pattern(size, size);
  std::string out(size, '\0');
  try {
    out.resize(lease.function("echo").execute(in, out, options));
  } catch (const Error& error) {
    return AssertionFailure() << error.what();
  }
  return same_bytes(out, in);
}

pid_t executor_of(const Lease& lease, unsigned worker) {
  return result_of<pid_t>(lease.function("process_id"), {}, {.worker = worker});
}

bool Gate::reached(std::size_t calls) const {
  return eventually([&] { return arrivals() >= calls; });
}

Words EndToEnd::node_flags(Words others) {
  // One spare, since each loads libfabric. CMake preloads a library that makes that quick.
  if (GetParam() == Transport::Fabric) {
    others.insert(others.begin(), {"--fabric-provider", fabric_provider(), "--spares", "1",
                                   "--pass-env", "LD_PRELOAD"});
  }
  return others;
}

Manager& EndToEnd::manager() {
  if (!manager_) {
    manager_.emplace(home, "node", node_flags(flags), ProcessOptions{.environment = environment});
  }
  return *manager_;
}

Client& EndToEnd::client() {
  if (!client_) client_ = manager().client(client_options);
  return *client_;
}

Lease EndToEnd::lease_of(std::string_view library_name, LeaseOptions options) {
  options.library = library(library_name);
  options.transport = GetParam();
  Lease lease = client().lease(options);
  EXPECT_EQ(lease.transport(), GetParam());
  return lease;
}

AssertionResult EndToEnd::manager_serves() {
  try {
    return echoes(lease_of("functions", {.cores = 4, .hot_timeout = 0ms, .wait = hang_timeout}));
  } catch (const Error& error) {
    return AssertionFailure() << error.what();
  }
}

}  // namespace test
}  // namespace rfaas
