#include "executor/request.hpp"

namespace rfaas::executor {
namespace {

/// Beyond any address space, and so small that sums of such sizes cannot wrap.
constexpr std::uint64_t largest_size = std::uint64_t{1} << 56;

void require(bool condition, const char* fault) {
  using rdmalib::TransportError;
  if (condition) return;
  throw TransportError(TransportError::Cause::Protocol, std::string("a request has ") + fault);
}

/// Takes the ranges off the end of `body`, and returns their total size.
std::uint64_t take_ranges(rdmalib::MutableBytes& body, std::span<wire::Range> ranges) {
  const std::size_t list_size = ranges.size() * wire::Range::wire_size;
  require(list_size <= body.size(), "fewer ranges than it says");
  body = body.first(body.size() - list_size);
  const std::byte* next = body.data() + body.size();
  std::uint64_t total = 0;
  for (wire::Range& range : ranges) {
    range = wire::Range::read(next);
    next += wire::Range::wire_size;
    require(range.size <= largest_size, "an impossibly large range");
    total += range.size;
  }
  return total;
}

}  // namespace

void CheckedRequest::parse_ranges(std::size_t functions) {
  require(head_.function < functions || head_.function == wire::goodbye, "an unknown function");
  require(head_.input_ranges <= wire::max_ranges && head_.output_ranges <= wire::max_ranges,
          "too many ranges");
  require(head_.capacity <= (head_.output_ranges == 0 ? rdmalib::max_body_size : largest_size),
          "an output with no room for its capacity");

  if (head_.output_ranges > 0) {
    const auto later =
        take_ranges(payload_, std::span(output_).subspan(1, head_.output_ranges - 1U));
    require(later <= head_.capacity, "output ranges larger than its capacity");
    output_[0] = {head_.output, head_.capacity - later};
  }
  if (head_.input_ranges > 0) {
    ranges_size_ = take_ranges(payload_, std::span(input_).first(head_.input_ranges));
    require(payload_.empty(), "both an input and its ranges");
  }
}

}  // namespace rfaas::executor
