#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "rfaas/allocator.hpp"
#include "rfaas/call.hpp"

namespace rfaas::bench {

/// The functions of the sample library, whose right results are known.
enum class Sample : std::uint8_t { Unknown, Empty, Echo, Noop, Square, Reverse };

inline constexpr std::string_view sample_library = "libfunctions.so";

/// Unknown for a library of any other name, whatever its functions are called.
Sample find_sample(const std::filesystem::path& library, std::string_view function);

struct PayloadShape {
  Sample sample = Sample::Unknown;
  std::size_t input_size = 0;
  std::size_t output_room = 0;
};

/// The input and the output of one call at a time, in pool memory. The checks throw
/// std::runtime_error for a wrong result, and pass any result of an unknown function.
class CheckedPayload {
 public:
  CheckedPayload(const rdmalib::MemoryPool& pool, const PayloadShape& shape);

  [[nodiscard]] std::span<const std::byte> input() const { return input_; }
  [[nodiscard]] std::span<std::byte> output() { return output_; }

  /// Puts a number at the front of the input, so that no other call's result passes for this one's.
  void stamp(std::uint64_t number);

  /// Checks the result's size and what became of the stamp. Reading more would draw the output
  /// into this core's cache, and slow the next call down.
  void check_stamp(std::size_t result_size) const;

  /// Wipe the output before a call whose every byte is to be checked.
  void wipe();
  void check_all(std::size_t result_size) const;

 private:
  using Bytes = std::vector<std::byte, RdmaAllocator<std::byte>>;

  void check(std::size_t result_size, std::size_t input_bytes) const;
  [[nodiscard]] bool follows_from(std::span<const std::byte> front) const;

  Sample sample_;
  Bytes input_;
  Bytes output_;
};

}  // namespace rfaas::bench
