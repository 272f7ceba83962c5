#pragma once

#include <array>
#include <span>

#include "common/wire/call.hpp"

namespace rfaas::executor {

/// Some bytes of an input or an output.
struct Part {
  wire::Source source = wire::Source::Inline;
  std::uint64_t size = 0;
  std::byte* bytes = nullptr;      ///< If they are inline.
  rdmalib::RemoteAddress start{};  ///< If they are a range.
};

/// The worker's one decoder of requests, which checks every count and size. All but inline bytes is
/// copied out of the slot first, because a client on the same host can change the slot at any time.
class CheckedRequest {
 public:
  /// Whether it is a call with its input in the body, and a result that fits in a reply. Such a
  /// request needs no more decoding.
  static bool is_plain(const wire::Request& head, base::Bytes body, std::size_t functions) {
    return head.operation <= wire::Operation::BatchedCall && head.more_arguments == 0 &&
           head.output_ranges == 0 && head.first_argument.word() == body.size() &&
           head.capacity <= rdmalib::max_body_size && head.function < functions;
  }

  /// Throws TransportError with Protocol.
  CheckedRequest(const wire::Request& head, base::MutableBytes body, std::size_t functions);

  [[nodiscard]] std::span<const Part> input() const { return {input_.data(), inputs_}; }
  [[nodiscard]] std::size_t input_size() const { return input_size_; }

  /// Ranges, or nothing if the result must come in the reply.
  [[nodiscard]] std::span<const Part> output() const { return {output_.data(), outputs_}; }

 private:
  /// Storage that is written before it is read, and too large to clear for each call.
  union Parts {
    Parts() {}  // NOLINT(modernize-use-equals-default)
    std::array<Part, wire::max_ranges> all;
    [[nodiscard]] const Part* data() const { return all.data(); }
  };

  std::size_t inputs_;
  std::size_t outputs_;
  std::size_t input_size_ = 0;
  Parts input_;
  Parts output_;
};

}  // namespace rfaas::executor
