#pragma once

#include <array>
#include <span>

#include "common/wire/call.hpp"

namespace rfaas::executor {

/// A request with every count and size checked. All but the payload is copied out of the slot
/// first, because a client on the same host can change the slot at any time.
class CheckedRequest {
 public:
  /// Throws TransportError with Protocol. A goodbye passes whatever `functions` is. Returns true
  /// for a plain call: its input is in this slot, and its result will fit in one.
  bool parse(rdmalib::MutableBytes message, std::size_t functions) {
    head_.read_front(message.data());
    payload_ = message.subspan(rdmalib::head_size);
    if (head_.input_ranges == 0 && head_.output_ranges == 0 &&
        head_.capacity <= rdmalib::max_body_size && head_.function < functions) {
      return true;
    }
    head_.read_output(message.data());
    parse_ranges(functions);
    return false;
  }

  [[nodiscard]] const wire::Request& head() const { return head_; }
  [[nodiscard]] std::size_t input_size() const {
    return head_.input_ranges == 0 ? payload_.size() : ranges_size_;
  }

  /// The input, if it has no ranges.
  [[nodiscard]] rdmalib::MutableBytes payload() const { return payload_; }

  [[nodiscard]] std::span<const wire::Range> input() const {
    return {input_.data(), head_.input_ranges};
  }
  [[nodiscard]] std::span<const wire::Range> output() const {
    return {output_.data(), head_.output_ranges};
  }

 private:
  void parse_ranges(std::size_t functions);

  wire::Request head_;
  rdmalib::MutableBytes payload_;
  std::size_t ranges_size_ = 0;
  std::array<wire::Range, wire::max_ranges> input_;
  std::array<wire::Range, wire::max_ranges> output_;
};

}  // namespace rfaas::executor
