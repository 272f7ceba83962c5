#pragma once

#include <optional>

#include "common/control/message.hpp"

/// The frames of common/wire/executor_messages.hpp.
namespace rfaas::node {

wire::Blob executor_frame(wire::MessageType type, const wire::Blob& body);

/// Takes the first frame off `bytes`, if it is complete. Throws Error if it is too large.
std::optional<control::Message> take_executor_frame(wire::Blob& bytes);

}  // namespace rfaas::node
