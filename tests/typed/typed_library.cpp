#include "tests/typed/typed_library.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <numeric>

#include <rfaas/function.hpp>

namespace typed {

void nothing() {}

std::int64_t increment(std::int64_t number) noexcept { return number + 1; }

std::string describe(char letter, std::string_view text, Step step,
                     const std::vector<double>& more) {
  const double sum = std::accumulate(more.begin(), more.end(), step.rate);
  return letter + std::string(text) + std::to_string(step.round + static_cast<std::int64_t>(sum));
}

std::uint64_t measure(std::string_view first, char second, std::string_view third) {
  return static_cast<std::uint64_t>(std::ranges::count(first, second) * 1000 +
                                    std::ranges::count(third, second));
}

Everything reflect(const Everything& everything) { return everything; }

std::string_view longest(std::span<const std::string_view> words) {
  return std::ranges::max(words, {}, &std::string_view::size);
}

Block reverse(const Block& block) {
  Block reversed;
  std::ranges::reverse_copy(block, reversed.begin());
  return reversed;
}

std::vector<std::uint32_t> count_to(Memory& memory, std::uint32_t count) {
  ++memory.runs;
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

std::uint32_t runs(Memory& memory) { return memory.runs; }

std::vector<std::uint32_t> join(Numbers first, std::string_view gate, std::span<const char> odd,
                                Numbers last) {
  if (const std::string path(gate); !path.empty()) {
    std::ofstream(path + ".started", std::ios::app) << '.';
    while (::access(path.c_str(), F_OK) != 0) ::usleep(1000);
  }
  std::vector<std::uint32_t> all(first.begin(), first.end());
  for (const char letter : odd) all.push_back(static_cast<unsigned char>(letter));
  all.insert(all.end(), last.begin(), last.end());
  return all;
}

std::uint64_t add_up(Numbers a, Numbers b, Numbers c, Numbers d, Numbers e, Numbers f, Numbers g,
                     Numbers h, Numbers i) {
  std::uint64_t sum = 0;
  for (const Numbers some : {a, b, c, d, e, f, g, h, i})
    sum = std::accumulate(some.begin(), some.end(), sum);
  return sum;
}

void store(Memory& memory, std::int64_t value) { memory.value = value; }

std::int64_t recall(Memory& memory) { return memory.value; }

std::int32_t process() { return ::getpid(); }

std::string fail(std::string_view reason) { throw std::invalid_argument(std::string(reason)); }

void crash() { static_cast<void>(std::raise(SIGKILL)); }

std::size_t bytes(std::span<const char> in, std::span<char> /*out*/) { return in.size(); }

/// Returns a mebibyte of 'x'. Unless the file at the path that it is given exists, it creates that,
/// and makes its result unreadable, so that the executor ends when the result is fetched.
int spoil_once(rfaas_call* call) {
  constexpr std::size_t size = 1 << 20;
  const std::string path(static_cast<const char*>(call->arguments[0].data),
                         call->arguments[0].size);
  if (size > call->output_capacity && call->grow_output(call, size) != 0) return 1;
  std::memset(call->output, 'x', size);
  call->output_size = size;
  if (::access(path.c_str(), F_OK) == 0) return 0;
  std::ofstream(path) << '.';
  return ::mprotect(call->output, size, PROT_NONE);
}
RFAAS_DETAIL_EXPORT(spoil_once, 8, spoil_once, nullptr, "(str)->str");

RFAAS_EXPORT(nothing);
RFAAS_EXPORT(increment);
RFAAS_EXPORT(describe);
RFAAS_EXPORT(measure);
RFAAS_EXPORT(reflect);
RFAAS_EXPORT(longest);
RFAAS_EXPORT(reverse);
RFAAS_EXPORT(count_to);
RFAAS_EXPORT(runs);
RFAAS_EXPORT(join);
RFAAS_EXPORT(add_up);
RFAAS_EXPORT(store);
RFAAS_EXPORT(recall);
RFAAS_EXPORT(process);
RFAAS_EXPORT(fail);
RFAAS_EXPORT(crash);
RFAAS_EXPORT(bytes);

}  // namespace typed
