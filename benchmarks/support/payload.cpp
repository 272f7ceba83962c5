#include "benchmarks/support/payload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "base/bytes.hpp"

namespace rfaas::bench {
namespace {

constexpr std::size_t word_size = 8;

/// Writes as much as fits of a word that stands for `number`. For `square` it is a whole number.
void put_word(std::span<std::byte> to, Sample sample, std::uint64_t number) {
  const std::uint64_t word =
      sample == Sample::Square ? std::bit_cast<std::uint64_t>(static_cast<double>(number % 65'521))
                               : number * 0x9E37'79B9'7F4A'7C15U;
  if (to.size() >= word_size) {
    base::store(to.data(), word);
  } else {
    std::ranges::copy(std::as_bytes(std::span(&word, 1)).first(to.size()), to.begin());
  }
}

bool are_squares(std::span<const std::byte> roots, const std::byte* squares) {
  const auto read = [](const std::byte* from) {
    return std::bit_cast<double>(base::load<std::uint64_t>(from));
  };
  for (std::size_t at = 0; at + word_size <= roots.size(); at += word_size) {
    if (read(&roots[at]) * read(&roots[at]) != read(squares + at)) return false;
  }
  return true;
}

}  // namespace

Sample find_sample(const std::filesystem::path& library, std::string_view function) {
  if (library.filename() != sample_library) return Sample::Unknown;
  if (function == "empty") return Sample::Empty;
  if (function == "echo") return Sample::Echo;
  if (function == "noop") return Sample::Noop;
  if (function == "square") return Sample::Square;
  if (function == "reverse") return Sample::Reverse;
  return Sample::Unknown;
}

CheckedPayload::CheckedPayload(const rdmalib::MemoryPool& pool, const PayloadShape& shape)
    : sample_(shape.sample),
      input_(shape.input_size, RdmaAllocator<std::byte>(pool)),
      output_(shape.output_room, RdmaAllocator<std::byte>(pool)) {
  for (std::size_t at = 0; at < input_.size(); at += word_size) {
    put_word(std::span(input_).subspan(at), sample_, at / word_size + 1);
  }
}

void CheckedPayload::stamp(std::uint64_t number) { put_word(input_, sample_, number); }

void CheckedPayload::check_stamp(std::size_t result_size) const {
  check(result_size, std::min(input_.size(), word_size));
}

void CheckedPayload::wipe() { std::ranges::fill(output_, std::byte{0xFF}); }

void CheckedPayload::check_all(std::size_t result_size) const { check(result_size, input_.size()); }

void CheckedPayload::check(std::size_t result_size, std::size_t input_bytes) const {
  if (sample_ == Sample::Unknown) return;
  const std::size_t right_size = sample_ == Sample::Noop ? 0 : input_.size();
  if (result_size != right_size) {
    throw std::runtime_error(
        fmt::format("wrong result: it has {} bytes, and that of the sample function has {}",
                    result_size, right_size));
  }
  if (!follows_from(input().first(input_bytes))) {
    throw std::runtime_error("wrong result: its bytes are not those of the sample function");
  }
}

bool CheckedPayload::follows_from(std::span<const std::byte> front) const {
  const auto result = std::span(output_).first(std::min(input_.size(), output_.size()));
  switch (sample_) {
    case Sample::Empty:
      front = front.first(std::min<std::size_t>(front.size(), 4));
      [[fallthrough]];
    case Sample::Echo:
      return std::equal(front.begin(), front.end(), result.begin());
    case Sample::Reverse:
      return std::equal(front.begin(), front.end(), result.rbegin());
    case Sample::Square:
      return are_squares(front, result.data());
    default:
      return true;
  }
}

}  // namespace rfaas::bench
