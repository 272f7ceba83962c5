// A typed call that is too large for the stack, or whose result has no fixed size.

#include <fmt/core.h>

#include <boost/container/static_vector.hpp>

#include "rdmalib/os/text.hpp"
#include "rfaas/typed_function.hpp"
#include "rfaaslib/calls/direct_call.hpp"

namespace rfaas::detail {
namespace {

using rdmalib::MutableBytes;
using wire::ArgumentSize;
using wire::pad_argument;

static_assert(small_call_size < wire::copy_limit, "a small call is a direct one");

/// Bytes on the stack if they are few, and else in the pool.
class CallMemory {  // NOLINT(*-member-init): written before it is read.
 public:
  /// Loses what it had. Throws Error.
  MutableBytes reserve(Engine& engine, const Callee& callee, std::size_t size) {
    if (size <= small_.size()) return {small_.data(), size};
    large_ = {};
    const auto pool = engine.pool();
    if (!pool) throw Error(ErrorCode::LeaseEnded, "the lease has been released");
    try {
      large_ = rdmalib::Buffer<std::byte>(*pool, size);
    } catch (const std::exception& error) {
      throw Error(ErrorCode::OutOfMemory,
                  fmt::format("function {} found no room in the client: {}",
                              rdmalib::printable(callee.name), error.what()));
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
    std::size_t size = (1 + arguments.size()) * sizeof(ArgumentSize);
    for (const EncodableArgument& argument : arguments) {
      const bool lends = lent.size() < most_lent && is_worth_lending(argument);
      if (lends) lent.push_back(&argument);
      size = pad_argument(size) + (lends ? argument.size % sizeof(ArgumentSize) : argument.size);
    }
    // Blocks travel one by one only if all are registered.
    const MutableBytes memory =
        memory_.reserve(engine, callee, lent.empty() ? size : std::max(size, small_call_size + 1));

    std::size_t end = 0;
    const auto add_word = [&](ArgumentSize word) {
      rdmalib::store(&memory[std::exchange(end, end + sizeof word)], word);
    };
    add_word(arguments.size());
    for (const EncodableArgument& argument : arguments) add_word(argument.size);

    std::size_t start = 0;
    auto next_lent = lent.begin();
    for (const EncodableArgument& argument : arguments) {
      for (; end != pad_argument(end); ++end) memory[end] = {};
      if (next_lent != lent.end() && *next_lent == &argument) {
        ++next_lent;
        blocks_.emplace_back(memory.subspan(start, end - start));
        blocks_.emplace_back(rdmalib::Bytes(argument.bytes, argument.size));
        // What follows is as far from a multiple of 8 here as it is in the joined input.
        start = end += argument.size % sizeof(ArgumentSize);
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

/// Fetches the result that the worker of an ended call has kept. Throws Error.
MutableBytes fetch_kept(const Call& call, CallMemory& memory, rdmalib::Deadline deadline) {
  Engine& engine = *call.engine;
  Future fetching;
  MutableBytes output;
  try {
    output = memory.reserve(engine, *call.callee, call.state.result_size);
    const auto domain =
        engine.update([&](Dispatcher& dispatcher) { return dispatcher.domain_of_kept(call); });
    if (!domain) throw result_lost_error(call);
    Call& fetch = Engine::make_record(
        call.engine, *call.callee, {}, output, {},
        {.deadline = deadline, .blocking = true, .operation = wire::Operation::Fetch});
    try {
      if (Payload::Large* large = fetch.payload.large()) {
        large->destination = domain;
        fetch.payload.prepare(engine.pool().value());
      }
    } catch (const std::exception& error) {
      const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
      fetch.fail(
          call_error(call, no_memory ? ErrorCode::OutOfMemory : ErrorCode::SystemError,
                     std::string("has run, but its result cannot be fetched: ") + error.what()));
    }
    if (!fetch.error && deadline != rdmalib::never && rdmalib::Clock::now() >= deadline) {
      fetch.fail(call_error(call, ErrorCode::Timeout, "timed out before its result had arrived"));
    }
    if (fetch.error || !engine.update([&](Dispatcher& dispatcher) {
          return dispatcher.fetch_kept(call, fetch);
        })) {
      if (!fetch.error) fetch.fail(result_lost_error(call));
      if (fetch.payload.large() != nullptr) fetch.payload.finish(0);
      fetch.enter(Phase::Ended);
    }
    fetching = FutureAccess::of(fetch);
    if (fetching.get() != output.size()) throw result_lost_error(call);
  } catch (...) {
    engine.update([&](Dispatcher& dispatcher) { dispatcher.drop_kept(call); });
    throw;
  }
  return output;
}

/// Most results are about as large as the one before, and then need no second round trip.
MutableBytes reserve_output(Engine& engine, Callee& callee, CallMemory& memory, std::size_t fixed) {
  const std::size_t usual = callee.usual_result_size.load(std::memory_order_relaxed);
  if (fixed != 0 || usual == 0)
    return memory.reserve(engine, callee, std::max(fixed, small_call_size));
  try {
    return memory.reserve(engine, callee, usual);
  } catch (const Error&) {
    return memory.reserve(engine, callee, small_call_size);  // This result may be smaller.
  }
}

void note_result_size(Callee& callee, std::size_t size) {
  const std::size_t before = callee.usual_result_size.load(std::memory_order_relaxed);
  std::size_t usual = size > before ? size : std::max(size, before - before / 4);
  if (usual <= small_call_size) usual = 0;
  if (usual != before) callee.usual_result_size.store(usual, std::memory_order_relaxed);
}

}  // namespace

void TypedAccess::check_signature(const Function& function, std::string_view expected) {
  const std::string& actual = function.signature();
  if (actual == expected) return;
  const std::string name = rdmalib::printable(function.name());
  throw Error(ErrorCode::InvalidArgument,
              actual.empty()
                  ? fmt::format("function {} takes bytes in the library, and {} in this program: "
                                "look it up without a signature, and call it with execute",
                                name, expected)
                  : fmt::format("function {} is {} in the library, and {} in this program", name,
                                rdmalib::printable(actual), expected));
}

void TypedAccess::refuse_result(const Function& function, const char* reason) {
  throw Error(ErrorCode::FunctionFailed,
              fmt::format("function {} returned a result that cannot be decoded: {}",
                          rdmalib::printable(function.name()), rdmalib::printable(reason)));
}

void TypedAccess::call(const Function& function, std::span<const EncodableArgument> arguments,
                       const ResultReader& reader, const CallOptions& given) {
  Engine& engine = *function.engine_;
  Callee& callee = *function.callee_;
  engine.check_process();
  const rdmalib::Deadline deadline =
      given.timeout ? rdmalib::after(*given.timeout) : rdmalib::never;
  const TypedInput typed_input(engine, callee, arguments);
  const Input input = typed_input.input();
  CallMemory memory;
  MutableBytes output;
  for (CallOptions options = given;;) {
    output = reserve_output(engine, callee, memory, reader.fixed_size);
    Future kept;
    const std::size_t size =
        DirectCall(function.engine_, callee, input, output, options, &kept).run();
    if (!kept.valid()) {
      output = output.first(size);
      break;
    }
    const Call& call = FutureAccess::call_of(kept);
    note_result_size(callee, size);
    try {
      output = fetch_kept(call, memory, deadline);
      break;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::ExecutorLost || call.state.retries_used >= options.retries)
        throw;
      options.retries -= call.state.retries_used + 1;
      if (deadline != rdmalib::never) options.timeout = deadline - rdmalib::Clock::now();
    }
  }
  note_result_size(callee, output.size());
  reader.read(reader.result, output);
}

}  // namespace rfaas::detail
