#pragma once

// The steps of a typed call, for callers that take them one by one.

#include <fmt/core.h>

#include <boost/container/static_vector.hpp>

#include "base/text.hpp"
#include "rfaas/typed_function.hpp"
#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {

/// Bytes on the stack if they are few, and else in the pool.
class CallMemory {  // NOLINT(*-member-init): written before it is read.
 public:
  /// Loses what it had. Throws Error.
  base::MutableBytes reserve(Engine& engine, const Callee& callee, std::size_t size) {
    if (size <= small_.size()) return {small_.data(), size};
    large_ = {};
    const auto pool = engine.pool();
    if (!pool) throw Error(ErrorCode::LeaseEnded, "the lease has been released");
    try {
      large_ = rdmalib::Buffer<std::byte>(*pool, size);
    } catch (const std::exception& error) {
      throw Error(ErrorCode::OutOfMemory, fmt::format("function {} found no room in the client: {}",
                                                      base::printable(callee.name), error.what()));
    }
    return large_;
  }

 private:
  alignas(16) std::array<std::byte, small_call_size> small_;
  rdmalib::Buffer<std::byte> large_;
};

/// The input of a TypedCall. Large arguments that lie in registered memory stay there, and the rest
/// are encoded around them.
class TypedInput {
 public:
  TypedInput(Engine& engine, const Callee& callee, std::span<const EncodableArgument> arguments) {
    boost::container::static_vector<const EncodableArgument*, most_lent> lent;
    std::size_t size = (1 + arguments.size()) * sizeof(wire::ArgumentSize);
    for (const EncodableArgument& argument : arguments) {
      const bool lends = lent.size() < most_lent && is_worth_lending(argument);
      if (lends) lent.push_back(&argument);
      size = wire::pad_argument(size) +
             (lends ? argument.size % sizeof(wire::ArgumentSize) : argument.size);
    }
    // Blocks travel one by one only if all are registered.
    const base::MutableBytes memory =
        memory_.reserve(engine, callee, lent.empty() ? size : std::max(size, small_call_size + 1));

    std::size_t end = 0;
    const auto add_word = [&](wire::ArgumentSize word) {
      base::store(&memory[std::exchange(end, end + sizeof word)], word);
    };
    add_word(arguments.size());
    for (const EncodableArgument& argument : arguments) add_word(argument.size);

    std::size_t start = 0;
    auto next_lent = lent.begin();
    for (const EncodableArgument& argument : arguments) {
      for (; end != wire::pad_argument(end); ++end) memory[end] = {};
      if (next_lent != lent.end() && *next_lent == &argument) {
        ++next_lent;
        blocks_.emplace_back(memory.subspan(start, end - start));
        blocks_.emplace_back(base::Bytes(argument.bytes, argument.size));
        // What follows is as far from a multiple of 8 here as it is in the joined input.
        start = end += argument.size % sizeof(wire::ArgumentSize);
      } else {
        argument.encode(argument.value, memory.data() + end);
        end += argument.size;
      }
    }
    blocks_.emplace_back(memory.subspan(start, end - start));
  }

  [[nodiscard]] Input input() const {
    return blocks_.size() == 1 ? blocks_[0] : Input(std::span(blocks_.data(), blocks_.size()));
  }

 private:
  static constexpr std::size_t most_lent = (wire::max_ranges - 1) / 2;

  static bool is_worth_lending(const EncodableArgument& argument) {
    return argument.bytes != nullptr && argument.size >= 2 * wire::copy_limit &&
           rdmalib::find_area({argument.bytes, argument.size}, rdmalib::Access::RemoteRead);
  }

  CallMemory memory_;
  boost::container::static_vector<Input, 2 * most_lent + 1> blocks_;
};

/// Whether an ended call's result did not fit. Its worker then takes no call until it is fetched.
inline bool has_kept_result(const Call& call) {
  return !call.error && call.state.result_size > call.payload.output.size();
}

/// Fetches such a result into the memory that `reserve` gives for its size. Throws Error.
base::MutableBytes fetch_kept(const Call& call, base::Deadline deadline,
                              const std::function<base::MutableBytes(std::size_t)>& reserve);

/// Keeps Callee::usual_result_size up to date.
void note_result_size(Callee& callee, std::size_t size);

}  // namespace rfaas::detail
