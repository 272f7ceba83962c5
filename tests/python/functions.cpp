// The native functions that the Python tests call.

#include <unistd.h>

#include <complex>
#include <fstream>
#include <map>
#include <numeric>

#include <rfaas/function.hpp>

std::size_t scale(std::span<const double> in, std::span<double> out) {
  for (std::size_t i = 0; i < in.size() && i < out.size(); ++i) out[i] = 2 * in[i];
  return in.size();
}
RFAAS_EXPORT(scale);

std::size_t hang(std::span<const char> marker, std::span<char> /*out*/) {
  std::ofstream(std::string(marker.begin(), marker.end())).put('x');
  while (true) ::pause();
}
RFAAS_EXPORT(hang);

struct Step {
  double rate;
  int round;
};
enum class Mode : std::int16_t { Fast = -1, Exact = 1 };

std::string describe(std::int8_t small, bool flag, float real, std::string_view text, Step step,
                     Mode mode) {
  return std::to_string(small) + (flag ? " yes " : " no ") + std::to_string(real) + " " +
         std::string(text) + " " + std::to_string(step.round) + " " +
         std::to_string(static_cast<int>(mode));
}
RFAAS_EXPORT(describe);

double dot(std::span<const double> left, std::span<const double> right) {
  if (left.size() != right.size()) throw std::invalid_argument("the sizes differ");
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}
RFAAS_EXPORT(dot);

std::vector<std::uint32_t> count_to(std::uint32_t end) {
  std::vector<std::uint32_t> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}
RFAAS_EXPORT(count_to);

std::int64_t total(const std::vector<std::uint8_t>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), std::int64_t{0});
}
RFAAS_EXPORT(total);

using Nested =
    std::tuple<std::map<std::string, std::vector<std::optional<std::pair<int, std::string>>>>,
               std::array<std::string, 2>, std::array<std::int16_t, 3>, std::complex<double>,
               std::vector<Step>, std::vector<std::byte>, char>;
Nested echo_nested(Nested value) { return value; }
RFAAS_EXPORT(echo_nested);

int next_number(int& state) { return ++state; }
RFAAS_EXPORT(next_number);

void do_nothing() {}
RFAAS_EXPORT(do_nothing);
