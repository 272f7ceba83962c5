#include "common/control/frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace rfaas::control {
namespace {

constexpr std::size_t type_offset = 4;
constexpr std::size_t reply_offset = 6;
constexpr std::size_t request_offset = 7;

base::Bytes take(base::Bytes& input, std::size_t at_most) {
  const base::Bytes taken = input.first(std::min(at_most, input.size()));
  input = input.subspan(taken.size());
  return taken;
}

}  // namespace

void append_frame(wire::Blob& out, const FrameHeader& header, base::Bytes body) {
  wire::Writer{out}(static_cast<std::uint32_t>(body.size()), header.type, header.is_reply,
                    header.request);
  out.insert(out.end(), body.begin(), body.end());
}

std::optional<Frame> FrameDecoder::next(base::Bytes& input) {
  const base::Bytes start = take(input, header_.size() - header_filled_);
  std::ranges::copy(start, header_.data() + header_filled_);
  header_filled_ += start.size();
  if (header_filled_ < header_.size()) return std::nullopt;

  const std::size_t size = base::load<std::uint32_t>(header_.data());
  if (size > wire::max_frame_size) {
    throw Error(ErrorCode::ProtocolError,
                fmt::format("a control message of {} is past the limit of {}",
                            base::format_size(size), base::format_size(wire::max_frame_size)));
  }
  body_.reserve(size);
  const base::Bytes piece = take(input, size - body_.size());
  body_.insert(body_.end(), piece.begin(), piece.end());
  if (body_.size() < size) return std::nullopt;

  header_filled_ = 0;
  return Frame{{base::load<wire::MessageType>(&header_[type_offset]),
                base::load<std::uint64_t>(&header_[request_offset]), std::exchange(body_, {})},
               header_[reply_offset] != std::byte{0}};
}

}  // namespace rfaas::control
