#pragma once

#include <array>
#include <optional>

#include "common/control/message.hpp"

/// A frame is a 32-bit size, a 16-bit type, a byte that is 1 in a reply, a 64-bit request number
/// (0 in a notice), and that many bytes of record. This and Hello are the same in every version.
namespace rfaas::control {

inline constexpr std::size_t frame_header_size = 15;

/// The first frame from each end.
struct Hello {
  static constexpr wire::MessageType type{3};
  std::uint16_t version = 0;
  std::chrono::milliseconds timeout{};
  static auto fields(auto& self, auto&& visit) { return visit(self.version, self.timeout); }
};

/// Sent by an end that has had nothing to say for a while.
inline constexpr wire::MessageType heartbeat_type{4};

struct FrameHeader {
  wire::MessageType type{};
  bool is_reply = false;
  std::uint64_t request = 0;
};

struct Frame {
  Message message;
  bool is_reply = false;
};

void append_frame(wire::Blob& out, const FrameHeader& header, base::Bytes body);

class FrameDecoder {
 public:
  /// Consumes `input` up to the end of the next frame, and returns that frame if it is complete.
  /// Throws Error for a frame larger than wire::max_frame_size.
  std::optional<Frame> next(base::Bytes& input);

 private:
  std::array<std::byte, frame_header_size> header_{};
  std::size_t header_filled_ = 0;
  wire::Blob body_;
};

}  // namespace rfaas::control
