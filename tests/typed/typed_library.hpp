#pragma once

#include <cstdint>
#include <map>

#include <rfaas/encoding.hpp>

namespace typed {

struct Step {
  double rate;
  std::int64_t round;
  bool operator==(const Step&) const = default;
};

enum class Colour : std::int16_t { Red, Green };

/// Travels through the hook.
struct Matrix {
  std::uint32_t rows = 0;
  std::vector<double> values;
  bool operator==(const Matrix&) const = default;
};

}  // namespace typed

template <>
struct rfaas::Encoding<typed::Matrix> {
  static auto pack(const typed::Matrix& matrix) { return std::tie(matrix.rows, matrix.values); }
  static typed::Matrix unpack(std::tuple<std::uint32_t, std::vector<double>> parts) {
    auto& [rows, values] = parts;
    if (rows == 0 || values.size() % rows != 0) throw std::invalid_argument("a matrix is ragged");
    return {rows, std::move(values)};
  }
};

namespace typed {

using Everything =
    std::tuple<std::map<std::string, std::vector<std::optional<Matrix>>>,
               std::array<std::string, 2>, std::pair<Colour, Step>, std::vector<bool>>;
using Block = std::array<std::uint32_t, 3000>;
using Numbers = std::span<const std::uint32_t>;

struct Memory {
  std::int64_t value = 0;
  std::uint32_t runs = 0;
};

void nothing();
std::int64_t increment(std::int64_t number) noexcept;
std::string describe(char letter, std::string_view text, Step step,
                     const std::vector<double>& more);
std::uint64_t measure(std::string_view first, char second, std::string_view third);
Everything reflect(const Everything& everything);
std::string_view longest(std::span<const std::string_view> words);
Block reverse(const Block& block);

/// 0, 1, 2 and so on. It counts its runs.
std::vector<std::uint32_t> count_to(Memory& memory, std::uint32_t count);
std::uint32_t runs(Memory& memory);

/// Adds a byte to GATE.started and waits until GATE exists. Then it returns the numbers of `first`,
/// `odd` and `last` in a row.
std::vector<std::uint32_t> join(Numbers first, std::string_view gate, std::span<const char> odd,
                                Numbers last);
std::uint64_t add_up(Numbers, Numbers, Numbers, Numbers, Numbers, Numbers, Numbers, Numbers,
                     Numbers);

void store(Memory& memory, std::int64_t value);
std::int64_t recall(Memory& memory);
std::int32_t process();
std::string fail(std::string_view reason);
void crash();

}  // namespace typed
