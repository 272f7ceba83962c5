#pragma once

#include <array>

#include "rdmalib/transport/transport.hpp"

namespace rdmalib {

/// Covers the hello and everything after it, on shm and on tcp.
inline constexpr std::uint32_t socket_protocol_version = 2;

/// The first bytes on a socket, from the end that connected: a mark, the version and the token.
using Hello = std::array<std::byte, 24>;

/// The listener's one-byte answer. A stranger gets none.
enum class HelloAnswer : std::uint8_t {
  Stranger = 0,
  Welcome = 1,
  WrongToken = 2,
  WrongVersion = 3
};

Hello make_hello(const Token& token, std::uint32_t version = socket_protocol_version);

/// Takes the same time however much of the token is right, and reports a wrong version only if the
/// whole token is right.
HelloAnswer judge(const Hello& hello, const Token& token);

}  // namespace rdmalib
