#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/wire/codec.hpp"
#include "rdmalib/transport/transport.hpp"

/// What the control protocols share.
namespace rfaas::wire {

/// Peers of different versions refuse each other. It covers control and call messages.
inline constexpr std::uint16_t protocol_version = 1;

inline constexpr std::size_t max_frame_size = std::size_t{4} << 20;
inline constexpr std::uint64_t max_library_size = std::uint64_t{2} << 30;
inline constexpr std::uint32_t max_lease_cores = 65'536;

/// Names a message. 1 to 99 are common, and each protocol takes a later hundred.
enum class MessageType : std::uint16_t {};

/// Random, and so unique across nodes and restarts.
using Id = std::array<std::byte, 16>;

/// SHA-256.
using Digest = std::array<std::byte, 32>;

/// The answer to a request that has nothing to say.
struct Done {
  static constexpr MessageType type{1};
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

/// May answer any request.
struct Failure {
  static constexpr MessageType type{2};
  ErrorCode code = ErrorCode::ProtocolError;
  std::string message{};
  static auto fields(auto& self, auto&& visit) { return visit(self.code, self.message); }
};

struct WorkerAddress {
  std::string address{};
  std::uint16_t port = 0;
  static auto fields(auto& self, auto&& visit) { return visit(self.address, self.port); }
};

struct UsageFigures {
  std::chrono::nanoseconds core_time{};
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t calls = 0;
  std::chrono::nanoseconds function_time{};
  std::chrono::nanoseconds hot_polling_time{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.core_time, self.cpu_time, self.peak_memory_bytes, self.calls,
                 self.function_time, self.hot_polling_time);
  }
};

}  // namespace rfaas::wire
