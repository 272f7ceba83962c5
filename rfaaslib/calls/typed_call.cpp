// A typed call that is too large for the stack, or whose result has no fixed size.

#include "rfaaslib/calls/typed_call.hpp"

#include "rfaaslib/calls/direct_call.hpp"

namespace rfaas::detail {
namespace {

using base::MutableBytes;

static_assert(small_call_size < wire::copy_limit, "a small call is a direct one");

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

}  // namespace

MutableBytes fetch_kept(const Call& call, base::Deadline deadline,
                        const std::function<MutableBytes(std::size_t)>& reserve) {
  Engine& engine = *call.engine;
  Future fetching;
  MutableBytes output;
  try {
    output = reserve(call.state.result_size);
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
    if (!fetch.error && deadline != base::never && base::Clock::now() >= deadline) {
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

void note_result_size(Callee& callee, std::size_t size) {
  const std::size_t before = callee.usual_result_size.load(std::memory_order_relaxed);
  std::size_t usual = size > before ? size : std::max(size, before - before / 4);
  if (usual <= small_call_size) usual = 0;
  if (usual != before) callee.usual_result_size.store(usual, std::memory_order_relaxed);
}

void TypedAccess::check_signature(const Function& function, std::string_view expected) {
  const std::string& actual = function.signature();
  if (actual == expected) return;
  const std::string name = base::printable(function.name());
  throw Error(ErrorCode::InvalidArgument,
              actual.empty()
                  ? fmt::format("function {} takes bytes in the library, and {} in this program: "
                                "look it up without a signature, and call it with execute",
                                name, expected)
                  : fmt::format("function {} is {} in the library, and {} in this program", name,
                                base::printable(actual), expected));
}

void TypedAccess::refuse_result(const Function& function, const char* reason) {
  throw Error(ErrorCode::FunctionFailed,
              fmt::format("function {} returned a result that cannot be decoded: {}",
                          base::printable(function.name()), base::printable(reason)));
}

void TypedAccess::call(const Function& function, std::span<const EncodableArgument> arguments,
                       const ResultReader& reader, const CallOptions& given) {
  Engine& engine = *function.engine_;
  Callee& callee = *function.callee_;
  engine.check_process();
  const base::Deadline deadline = given.timeout ? base::after(*given.timeout) : base::never;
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
      output = fetch_kept(call, deadline, [&](std::size_t needed) {
        return memory.reserve(engine, callee, needed);
      });
      break;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::ExecutorLost || call.state.retries_used >= options.retries)
        throw;
      options.retries -= call.state.retries_used + 1;
      if (deadline != base::never) options.timeout = deadline - base::Clock::now();
    }
  }
  note_result_size(callee, output.size());
  reader.read(reader.result, output);
}

}  // namespace rfaas::detail
