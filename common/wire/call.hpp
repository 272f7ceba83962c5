#pragma once

#include <cstdint>

#include "rdmalib/os/bytes.hpp"
#include "rdmalib/transport/connection.hpp"

/// Between a client and a worker. A request and its reply are one transport message each, and
/// replies come in the order of their requests. docs/architecture.md draws the layouts.
namespace rfaas::wire {

using rdmalib::load;
using rdmalib::store;

/// Up to this size a copy costs less than finding out whether memory is registered.
inline constexpr std::size_t copy_limit = 512;

/// The most ranges of the client's memory that an input, or an output, may name.
inline constexpr std::size_t max_ranges = 16;

/// In place of a function: the worker ends. It is not answered.
inline constexpr std::uint32_t goodbye = 0xFFFF'FFFF;

/// Bytes of the client's registered memory.
struct Range {
  static constexpr std::size_t wire_size = 24;

  rdmalib::RemoteAddress start;
  std::uint64_t size = 0;

  void write(std::byte* to) const {
    store(to, start.address);
    store(to + 8, start.key);
    store(to + 16, size);
  }
  static Range read(const std::byte* from) {
    return {{load<std::uint64_t>(from), load<std::uint64_t>(from + 8)},
            load<std::uint64_t>(from + 16)};
  }
};

/// The body is the input itself or its ranges, and then the output's ranges after the first.
struct Request {
  std::uint64_t call = 0;
  std::uint32_t function = 0;
  std::uint16_t input_ranges = 0;   ///< 0 if the input is in the body.
  std::uint16_t output_ranges = 0;  ///< 0 if the result must come in the reply's body.
  std::uint64_t capacity = 0;
  rdmalib::RemoteAddress output;  ///< The first range, which has what the others leave.

  void write(std::byte* to) const {
    store(to, call);
    store(to + 8,
          function | std::uint64_t{input_ranges} << 32 | std::uint64_t{output_ranges} << 48);
    store(to + 16, capacity);
    store(to + 24, output.address);
    store(to + 32, output.key);
  }

  /// In two parts, since most requests have no use for the second.
  void read_front(const std::byte* from) {
    call = load<std::uint64_t>(from);
    function = load<std::uint32_t>(from + 8);
    input_ranges = load<std::uint16_t>(from + 12);
    output_ranges = load<std::uint16_t>(from + 14);
    capacity = load<std::uint64_t>(from + 16);
  }
  void read_output(const std::byte* from) {
    output = {load<std::uint64_t>(from + 24), load<std::uint64_t>(from + 32)};
  }
};

enum class Status : std::uint8_t {
  InBody = 1,     ///< The result is the body.
  Placed = 2,     ///< The result is in the output's ranges.
  TooSmall = 3,   ///< `size` is what the result needs.
  Failed = 4,     ///< The body is the function's message.
  Overrun = 5,    ///< The function wrote past its output, into the executor's padding.
  NoMemory = 6,   ///< The body says which limit the executor met.
  Unsuitable = 7  ///< The body says why the function cannot take this input.
};

struct Reply {
  std::uint64_t call = 0;
  std::uint64_t size = 0;
  Status status = Status::InBody;
  bool brief = false;  ///< The function's recent runs took no longer than a round trip or so.

  [[nodiscard]] rdmalib::Head head() const {
    rdmalib::Head bytes{};
    store(bytes.data(), call);
    store(bytes.data() + 8, size);
    store(bytes.data() + 16, static_cast<std::uint64_t>(status) | std::uint64_t{brief} << 8);
    return bytes;
  }
  static Reply read(const std::byte* from) {
    return {load<std::uint64_t>(from), load<std::uint64_t>(from + 8), load<Status>(from + 16),
            load<std::uint8_t>(from + 17) != 0};
  }
};

static_assert(rdmalib::head_size == 40, "a request fills the head exactly");
static_assert(max_ranges < rdmalib::max_pieces, "a gathered message adds its head and its list");
static_assert(copy_limit + 2 * max_ranges * Range::wire_size <= rdmalib::max_body_size);

}  // namespace rfaas::wire
