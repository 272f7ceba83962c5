#include <gmock/gmock.h>

#include "rfaas/function.hpp"
#include "tests/typed/typed_library.hpp"

namespace rfaas::detail {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

template <class T>
std::vector<std::byte> encoding_of(const T& value) {
  std::vector<std::byte> bytes(encoded_size(value));
  EXPECT_EQ(encode(value, bytes.data()), bytes.data() + bytes.size());
  return bytes;
}

std::vector<std::byte> bytes_from(std::initializer_list<int> numbers) {
  std::vector<std::byte> bytes;
  for (const int number : numbers) bytes.push_back(static_cast<std::byte>(number));
  return bytes;
}

template <class T>
void expect_refusal(const std::vector<std::byte>& bytes, const char* words) {
  EXPECT_THAT([&] { decode<T>(bytes); }, ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
}

TEST(Encoding, TheBytesAreThoseThatTheManualDescribes) {
  EXPECT_EQ(encoding_of(std::vector<std::int16_t>{1, 2}), bytes_from({1, 0, 2, 0}));
  EXPECT_EQ(encoding_of(std::pair<char, std::int16_t>{1, 2}), bytes_from({1, 2, 0}));
  EXPECT_EQ(encoding_of(std::optional<char>()), bytes_from({}));
  EXPECT_EQ(encoding_of(std::optional<std::string>("")), bytes_from({0, 0, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(encoding_of(std::map<std::string, bool>{{"a", true}}),
            bytes_from({1, 0, 0, 0, 0, 0, 0, 0, 'a', 1}));
}

TEST(Encoding, BytesThatAreNoValueAreRefusedWithTheReason) {
  expect_refusal<std::int32_t>(bytes_from({1, 2, 3}), "3 bytes are no i32: they are cut off");
  expect_refusal<std::pair<char, char>>(bytes_from({1, 2, 3}), "too many");
  expect_refusal<std::vector<std::int16_t>>(bytes_from({1, 2, 3}), "the last element is cut off");
  expect_refusal<std::vector<std::string>>(encoding_of(~std::uint64_t{0}), "cut off");
  expect_refusal<std::array<bool, 2>>(bytes_from({1, 2}), "0 or 1");
  expect_refusal<std::map<char, char>>(bytes_from({1, 2, 1, 3}), "a key comes twice");
  expect_refusal<typed::Matrix>(encoding_of(typed::Matrix{2, {1.0}}), "ragged");
}

TEST(Encoding, AViewIsCopiedOnlyIfItIsMisaligned) {
  const std::vector<double> values{1, 2, 3};
  std::vector<std::byte> bytes(1 + encoded_size(values));
  ViewStorage storage;
  for (const std::size_t offset : {0UL, 1UL}) {
    encode(values, &bytes[offset]);
    const auto view = decode<std::span<const double>>({&bytes[offset], bytes.size() - 1}, storage);
    EXPECT_THAT(view, testing::ElementsAreArray(values));
    EXPECT_TRUE(is_aligned_for<double>(view.data()));
    EXPECT_EQ(static_cast<const void*>(view.data()) == &bytes[offset], offset == 0);
  }
}

double total_of(std::span<const std::span<const double>> parts) {
  double total = 0;
  for (const auto part : parts) total += part.back();
  return total;
}

TEST(Encoding, TheElementsOfAnArgumentMayLieApart) {
  const std::array<double, 3> values{1, 2, 40};
  const std::array<rfaas_argument, 2> elements{
      {{values.data(), 16, nullptr}, {&values[2], 8, nullptr}}};
  const rfaas_argument argument{nullptr, elements.size(), elements.data()};
  double total = 0;
  rfaas_call call{};
  call.arguments = &argument;
  call.argument_count = 1;
  call.output = &total;
  call.output_capacity = sizeof total;
  ASSERT_EQ(ExportOf<total_of>::run<total_of>(&call), 0);
  EXPECT_EQ(total, 42);
}

}  // namespace
}  // namespace rfaas::detail
