#include "executor/request.hpp"

#include <utility>

namespace rfaas::executor {
namespace {

using base::MutableBytes;
using wire::Source;

[[noreturn]] void throw_bad_request(const char* fault) {
  using rdmalib::TransportError;
  throw TransportError(TransportError::Cause::Protocol, std::string("a request has ") + fault);
}

inline void require(bool condition, const char* fault) {
  if (!condition) throw_bad_request(fault);
}

inline std::byte* take_bytes(MutableBytes& body, std::size_t size) {
  require(size <= body.size(), "fewer bytes than it says");
  return std::exchange(body, body.subspan(size)).data();
}

inline wire::ArgumentHeader take_header(MutableBytes& body) {
  return wire::ArgumentHeader::of(
      base::load<std::uint64_t>(take_bytes(body, sizeof(std::uint64_t))));
}

inline Part take_part(MutableBytes& body, wire::ArgumentHeader header) {
  Part part{header.source, header.size};
  switch (header.source) {
    case Source::Inline:
      part.bytes = take_bytes(body, header.size);
      return part;
    case Source::Range:
      part.start = wire::read_address(take_bytes(body, wire::address_size));
      return part;
    case Source::Written:
      require(header.size <= wire::input_buffer_size, "an input larger than its buffer");
      return part;
  }
  throw_bad_request("an unknown kind of argument");
}

}  // namespace

CheckedRequest::CheckedRequest(const wire::Request& head, MutableBytes body, std::size_t functions)
    : inputs_(head.more_arguments + 1U), outputs_(head.output_ranges) {
  require(head.operation <= wire::Operation::OpenLink, "an unknown operation");
  require(head.function < functions || head.operation == wire::Operation::Migrate ||
              head.operation == wire::Operation::Goodbye ||
              head.operation == wire::Operation::OpenLink,
          "an unknown function");
  require(inputs_ <= wire::max_ranges && outputs_ <= wire::max_ranges, "too many ranges");
  require(head.capacity <= (outputs_ == 0 ? rdmalib::max_body_size : wire::max_size),
          "an output with no room for its capacity");

  for (std::size_t i = 0; i < inputs_; ++i) {
    input_.all[i] = take_part(body, i == 0 ? head.first_argument : take_header(body));
    input_size_ += input_.all[i].size;
  }
  std::uint64_t later = 0;
  for (std::size_t i = 1; i < outputs_; ++i) {
    output_.all[i] = take_part(body, take_header(body));
    require(output_.all[i].source == Source::Range, "an output that is no range");
    later += output_.all[i].size;
  }
  require(later <= head.capacity, "output ranges larger than its capacity");
  require(body.empty(), "more bytes than it says");
  output_.all[0] = {Source::Range, head.capacity - later, nullptr, head.output};
}

}  // namespace rfaas::executor
