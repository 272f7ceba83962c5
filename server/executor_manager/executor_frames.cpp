#include "server/executor_manager/executor_frames.hpp"

#include "common/wire/executor_messages.hpp"

namespace rfaas::node {

wire::Blob executor_frame(wire::MessageType type, const wire::Blob& body) {
  wire::Blob frame;
  wire::Writer{frame}(static_cast<std::uint32_t>(body.size()), type);
  frame.insert(frame.end(), body.begin(), body.end());
  return frame;
}

std::optional<control::Message> take_executor_frame(wire::Blob& bytes) {
  if (bytes.size() < wire::executor_frame_prefix) return std::nullopt;
  const auto size = base::load<std::uint32_t>(bytes.data());
  if (size > wire::max_frame_size) {
    throw Error(ErrorCode::ProtocolError, "a message that is too large");
  }
  if (bytes.size() - wire::executor_frame_prefix < size) return std::nullopt;
  const auto body = bytes.begin() + wire::executor_frame_prefix;
  control::Message message{base::load<wire::MessageType>(bytes.data() + sizeof size), 0,
                           wire::Blob(body, body + size)};
  bytes.erase(bytes.begin(), body + size);
  return message;
}

}  // namespace rfaas::node
