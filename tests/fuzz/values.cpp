// The decoders of typed calls: values, joined arguments, and a request's list of arguments.

#include "executor/argument_list.hpp"
#include "rfaas/detail/typed_call.hpp"
#include "rfaas/function.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/typed/typed_library.hpp"

namespace rfaas::fuzz {
namespace {

template <class T>
std::vector<std::byte> encoded(const T& value) {
  std::vector<std::byte> bytes(detail::encoded_size(value));
  require(detail::encode(value, bytes.data()) == bytes.data() + bytes.size(),
          "a value has the size that it says");
  return bytes;
}

bool owned_value(Bytes input) {
  using typed::Everything;
  try {
    // The entries of a map may come in any order, so only the second encoding must be the same.
    const std::vector<std::byte> again = encoded(detail::decode<Everything>(input));
    require(again.size() == input.size(), "every byte is accounted for");
    require(encoded(detail::decode<Everything>(again)) == again, "a value survives a round trip");
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

using Views = std::span<const std::pair<std::string_view, std::span<const double>>>;
using Flags = std::optional<std::span<const bool>>;

/// Returns its arguments joined again, which reads every byte of each view.
std::vector<std::byte> rejoin(Views views, std::int64_t number, std::span<const double> numbers,
                              Flags flags) {
  std::vector<std::byte> bytes(detail::joined_size(views, number, numbers, flags));
  detail::join_arguments(bytes.data(), views, number, numbers, flags);
  return bytes;
}

bool joined_arguments(Bytes input) {
  std::vector<std::byte> output(input.size());
  std::array<char, 256> message{};
  rfaas_call call{};
  call.input = input.data();
  call.input_size = input.size();
  call.output = output.data();
  call.output_capacity = output.size();
  call.message = message.data();
  call.message_capacity = message.size();
  if (detail::ExportOf<rejoin>::run<rejoin>(&call) != 0) {
    require(std::string_view(message.data()).starts_with("its arguments do not fit"),
            "a refusal says why");
    return false;
  }
  require(call.output_size == input.size(), "every byte is accounted for");
  require(std::ranges::equal(output, input,
                             [](std::byte left, std::byte right) {
                               return left == right || left == std::byte{0};
                             }),
          "only padding changes in a round trip");
  return true;
}

/// The first byte says where the input is cut in two blocks.
bool argument_list(Bytes input) {
  const auto cut = take_number<std::uint8_t>(input);
  const Bytes first = take(input, cut);
  const std::array blocks{first, input};
  std::vector<rfaas_argument> arguments;
  if (!executor::list_arguments(blocks, arguments)) return false;
  for (const rfaas_argument& argument : arguments) {
    const auto holds = [&](Bytes block) {
      return base::fits(base::address_of(argument.data) - base::address_of(block.data()),
                        argument.size, block.size());
    };
    require(argument.size == 0 || std::ranges::any_of(blocks, holds),
            "an argument lies in one block");
  }
  return true;
}

}  // namespace

std::vector<Decoder> value_decoders() {
  return {{"values", "owned_value", owned_value},
          {"values", "joined_arguments", joined_arguments},
          {"values", "argument_list", argument_list}};
}

}  // namespace rfaas::fuzz
