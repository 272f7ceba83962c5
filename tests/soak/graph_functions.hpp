#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

/// The functions that the random graphs are made of, and the arithmetic behind them, with which
/// the client works out what each must return.
namespace rfaas::soak {

using Numbers = std::vector<std::uint64_t>;

enum class TaskAct : std::uint32_t { Return, Throw, Abort };

struct TaskOrder {
  std::uint64_t tag = 0;   ///< No other task has it.
  std::uint32_t size = 0;  ///< Of the result, in numbers.
  std::uint32_t nap_us = 0;
  TaskAct act = TaskAct::Return;
  std::uint32_t retries = 0;
};

/// Depends on every number, on their order and on their count.
inline std::uint64_t fold(std::uint64_t sum, std::span<const std::uint64_t> numbers) {
  for (const std::uint64_t number : numbers) {
    sum = std::rotl(sum, 29) * 0x9E37'79B9'7F4A'7C15U + number;
  }
  return std::rotl(sum, 17) + numbers.size();
}

inline Numbers unfold(std::uint64_t seed, std::size_t size) {
  Numbers numbers(size);
  for (std::uint64_t& number : numbers) number = seed = seed * 6'364'136'223'846'793'005U + 1;
  return numbers;
}

/// Each folds its inputs into the order's tag, in order. The first two unfold the sum again.
Numbers blend(TaskOrder order, std::span<const std::uint64_t> left, const Numbers& right);
Numbers join(TaskOrder order, const std::vector<Numbers>& parts);
std::uint64_t digest(TaskOrder order, std::span<const std::uint64_t> numbers);

}  // namespace rfaas::soak
