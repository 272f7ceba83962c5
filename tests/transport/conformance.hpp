#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <vector>

#include "base/os/mapping.hpp"
#include "rdmalib/transport/backend.hpp"
#include "rdmalib/transport/transport.hpp"

/// A back end joins the suite with
/// INSTANTIATE_TEST_SUITE_P(Prefix, Conformance, testing::Values(Backend{...}), backend_name).
namespace rdmalib::test {

using namespace std::chrono_literals;
using Cause = TransportError::Cause;

/// How long to wait for what is sure to happen.
inline constexpr auto hang_timeout = 30s;
inline constexpr Access all_access = default_access | Access::RemoteAtomic;
inline constexpr Token token{std::byte{1}, std::byte{2}, std::byte{3}};

struct Backend {
  std::string name;
  TransportKind kind;
  std::function<std::string()> address;
  /// Runs before each test, which keeps what it returns until its end.
  std::function<std::shared_ptr<void>()> prepare{};
  TransportOptions options{};  ///< The listener's.
  bool one_process = false;    ///< `prepare` makes it unlike what another process sees.
};

std::string backend_name(const testing::TestParamInfo<Backend>& info);
void PrintTo(const Backend& backend, std::ostream* out);

Backend shm_backend();
Backend tcp_backend();

/// The words that make tests/transport/peer.cpp connect there.
std::vector<std::string> peer_command(const Endpoint& endpoint);

/// The first address with an RDMA device. Throws if there is none.
std::string rdma_address();

Head head_of(std::uint64_t number);
std::uint64_t number_of(base::Bytes message);

/// Bytes that differ with the seed and do not repeat.
void fill(base::MutableBytes bytes, std::uint64_t seed);
std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed);
bool same(base::Bytes left, base::Bytes right);

/// The cause of the TransportError that `action` throws, if it does.
std::optional<Cause> failure_of(const std::function<void()>& action);

/// Throws if the condition does not come true.
void eventually(const std::function<bool()>& condition);

/// Polls until the connection fails, dropping messages.
TransportError await_failure(Connection& connection);

std::size_t open_descriptors();

/// Memory that every transport can share, filled with pattern(size, seed) and registered.
struct Buffer {
  Buffer(Connection& owner, std::size_t size, std::uint64_t seed, Access access = all_access);

  [[nodiscard]] Piece piece(std::size_t offset, std::size_t size) const {
    return {bytes.data() + offset, size, region.get()};
  }
  [[nodiscard]] std::array<Piece, 1> whole() const { return {piece(0, bytes.size())}; }
  [[nodiscard]] bool unchanged() const { return same(bytes, pattern(bytes.size(), first_seed)); }

  std::uint64_t first_seed;
  base::Descriptor file;
  base::Mapping mapping;
  base::MutableBytes bytes;
  std::unique_ptr<Region> region;
};

inline RemoteAddress operator+(RemoteAddress start, std::uint64_t offset) {
  return {start.address + offset, start.key};
}

/// Both ends of a connection, driven by one thread.
struct Pair {
  explicit Pair(Listener& listener, const TransportOptions& options = {});

  /// Each of these keeps the other end going while it waits.
  base::MutableBytes receive(Connection& end) const;
  void finish(Connection& end, Ticket ticket) const;

  /// Exposes a buffer, and sends its address to the other end.
  RemoteAddress share(Connection& owner, const Buffer& buffer) const;

  /// Runs `operation`, and then the connection until `client` fails.
  Cause client_failure(const std::function<void()>& operation) const;

  std::unique_ptr<Connection> client;
  std::unique_ptr<Connection> server;

 private:
  void advance_other(const Connection& end) const;
};

class Conformance : public testing::TestWithParam<Backend> {
 protected:
  [[nodiscard]] static std::unique_ptr<Listener> listener() {
    return listen(GetParam().kind, GetParam().address(), GetParam().options);
  }
  [[nodiscard]] static Pair connected() { return Pair(*listener()); }

  /// How often to repeat: less on the back ends that are slow here, and that run several times.
  [[nodiscard]] static std::uint64_t scaled(std::uint64_t usual, std::uint64_t reduced) {
    return find_backend(GetParam().kind)->slow_to_connect ? reduced : usual;
  }

 private:
  std::shared_ptr<void> prepared_ = GetParam().prepare ? GetParam().prepare() : nullptr;
};

}  // namespace rdmalib::test
