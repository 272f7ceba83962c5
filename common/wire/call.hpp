#pragma once

#include <bit>
#include <cstdint>

#include "base/bytes.hpp"
#include "rdmalib/transport/connection.hpp"

/// Between a client and a worker. A request and its reply are one transport message each, and
/// replies come in the order of their requests. Both ends number requests from 1, and the messages
/// carry the low byte of that. docs/internals/protocol.md draws the layouts.
namespace rfaas::wire {

using base::load;
using base::store;

/// Up to this size a copy costs less than finding out whether memory is registered.
inline constexpr std::size_t copy_limit = 512;

/// The most arguments of a request, and the most ranges of its output.
inline constexpr std::size_t max_ranges = 16;

/// The size of the buffer that a worker offers for inputs to be written into.
inline constexpr std::size_t input_buffer_size = std::size_t{256} << 10;

/// Messages that are sent together: half a ring, so that both ends have a batch to work on.
inline constexpr std::size_t batch_size = rdmalib::ring_slots / 2;

/// Beyond any address space, and so small that sums of such sizes cannot wrap.
inline constexpr std::uint64_t max_size = (std::uint64_t{1} << 56) - 1;

inline constexpr std::size_t address_size = 16;

inline void write_address(std::byte* to, rdmalib::RemoteAddress address) {
  store(to, address.address);
  store(to + 8, address.key);
}
inline rdmalib::RemoteAddress read_address(const std::byte* from) {
  return {load<std::uint64_t>(from), load<std::uint64_t>(from + 8)};
}

enum class Operation : std::uint8_t {
  Call = 0,
  BatchedCall = 1,  ///< Sent together with others, so its reply may wait for theirs.
  Migrate = 2,      ///< The worker shares a core. Its input is CPU numbers: see Migration.
  Goodbye = 3,      ///< The worker ends. It is not answered.
  TypedCall = 4,    ///< Its input lists its arguments, and a result that does not fit is kept.
  Fetch = 5,        ///< Asks for the kept result. With no capacity, it drops it.
  OpenLink = 6      ///< The worker listens for the client's link: see task_records.hpp.
};

/// The input of a TypedCall is the count of its arguments and the size of each, and then the
/// arguments, each at a multiple of 8 bytes.
using ArgumentSize = std::uint64_t;
constexpr std::uint64_t pad_argument(std::uint64_t size) {
  return (size + sizeof(ArgumentSize) - 1) & ~(sizeof(ArgumentSize) - 1);
}

/// Where an argument's bytes are.
enum class Source : std::uint8_t {
  Inline = 0,  ///< They follow.
  Range = 1,   ///< In the client's registered memory, whose address follows.
  Written = 2  ///< In the worker's input buffer, from its start. Nothing follows.
};

/// The word that each argument starts with.
struct ArgumentHeader {
  Source source = Source::Inline;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t word() const {
    return size | static_cast<std::uint64_t>(source) << 56;
  }
  static ArgumentHeader of(std::uint64_t word) {
    return {static_cast<Source>(word >> 56), word & max_size};
  }
};

/// The head ends with the first argument's header, so the body starts with that argument's content.
/// Then come the other arguments, and then the output's ranges after the first, as arguments too.
struct Request {
  Operation operation = Operation::Call;
  std::uint8_t more_arguments = 0;  ///< After the first. A function gets them all joined.
  std::uint8_t output_ranges = 0;   ///< 0 if the result must come in the reply's body.
  std::uint8_t number = 0;
  std::uint32_t function = 0;
  std::uint64_t capacity = 0;
  rdmalib::RemoteAddress output{};  ///< The first range, which has what the others leave.
  ArgumentHeader first_argument{};

  [[nodiscard]] rdmalib::Head head() const {
    rdmalib::Head head;
    store(head.data(), static_cast<std::uint64_t>(operation) | std::uint64_t{more_arguments} << 8 |
                           std::uint64_t{output_ranges} << 16 | std::uint64_t{number} << 24 |
                           std::uint64_t{function} << 32);
    store(&head[8], capacity);
    write_address(&head[16], output);
    store(&head[32], first_argument.word());
    return head;
  }

  static Request read(const std::byte* from) {
    const auto word = load<std::uint64_t>(from);
    return {static_cast<Operation>(word),
            static_cast<std::uint8_t>(word >> 8),
            static_cast<std::uint8_t>(word >> 16),
            static_cast<std::uint8_t>(word >> 24),
            static_cast<std::uint32_t>(word >> 32),
            load<std::uint64_t>(from + 8),
            read_address(from + 16),
            ArgumentHeader::of(load<std::uint64_t>(from + 32))};
  }
};

/// The input of Operation::Migrate is a list of these: the caller's CPU, and then those of the
/// lease's other busy workers on the host.
using Cpu = std::uint16_t;

enum class Status : std::uint8_t {
  InBody = 1,      ///< The result is the body.
  Placed = 2,      ///< The result is in the output's ranges.
  TooSmall = 3,    ///< `size` is what the result needs.
  Failed = 4,      ///< The body is the function's message.
  Overrun = 5,     ///< The function wrote past its output, into the executor's padding.
  NoMemory = 6,    ///< The body says which limit the executor met.
  Unsuitable = 7,  ///< The body says why the function cannot take this input.
  Withdrawn = 8,   ///< The client withdrew the call, and it never started.
  Kept = 9         ///< The result has `size` bytes, and waits for a Fetch, which must come next.
};

struct Reply {
  Status status = Status::InBody;
  std::uint8_t number = 0;
  std::uint8_t brief = 0;  ///< 1 if the function's recent runs took about a round trip or less.
  Cpu cpu = 0;             ///< Where the worker was lately.
  std::uint64_t size = 0;

  /// Its address is 0 until the worker has one. A client may write an input there when it has no
  /// other request in flight.
  rdmalib::RemoteAddress input_buffer{};

  /// For a lease that is traced, when the function started, in nanoseconds of the worker's clock,
  /// and how many it took. That has 16 significant bits.
  std::int64_t started = 0;
  float duration = 0;

  [[nodiscard]] rdmalib::Head head() const {
    rdmalib::Head head;
    store(head.data(), static_cast<std::uint64_t>(status) | std::uint64_t{number} << 8 |
                           std::uint64_t{brief} << 16 | std::uint64_t{cpu} << 24 |
                           std::uint64_t{std::bit_cast<std::uint32_t>(duration) >> 8} << 40);
    store(&head[8], size);
    write_address(&head[16], input_buffer);
    store(&head[32], started);
    return head;
  }

  static Reply read(const std::byte* from) {
    return {load<Status>(from),
            load<std::uint8_t>(from + 1),
            load<std::uint8_t>(from + 2),
            load<Cpu>(from + 3),
            load<std::uint64_t>(from + 8),
            read_address(from + 16),
            load<std::int64_t>(from + 32),
            std::bit_cast<float>(load<std::uint32_t>(from + 4) & ~0xFFU)};
  }
};

/// The most that a list of ranges takes of a body.
inline constexpr std::size_t range_size = sizeof(std::uint64_t) + address_size;

static_assert(rdmalib::head_size == 40, "a request fills the head exactly");
static_assert(rdmalib::ring_slots <= 128, "a byte tells the requests in flight apart");
static_assert(max_ranges < rdmalib::max_pieces, "a gathered message adds its head and its list");
static_assert(copy_limit + 2 * max_ranges * range_size <= rdmalib::max_body_size);

}  // namespace rfaas::wire
