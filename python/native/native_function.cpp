#include "python/native/native_function.hpp"

#include <deque>

#include "python/native/block.hpp"
#include "python/native/waiting.hpp"
#include "rfaaslib/calls/typed_call.hpp"

namespace rfaas::python {
namespace {

/// Returns the bytes of output, or throws.
std::size_t await_call(Future& future) {
  detail::Call& call = detail::FutureAccess::call_of(future);
  // A brief call ends sooner than the GIL could be released and taken again.
  constexpr int polls_with_gil = 16;
  for (int polls = call.callee->is_brief() ? polls_with_gil : 0; polls > 0; --polls) {
    if (call.engine->poll(call)) return future.get();
  }
  try {
    wait_interruptibly([&](auto time) { return call.engine->wait(call, base::soon_after(time)); });
  } catch (...) {
    const ReleasedGil released;
    future.cancel();
    if (detail::has_kept_result(call)) {
      call.engine->update([&](detail::Dispatcher& dispatcher) { dispatcher.drop_kept(call); });
    }
    throw;
  }
  return future.get();
}

}  // namespace

NativeFunction::NativeFunction(std::shared_ptr<Lease> lease, std::string_view name)
    : lease_(std::move(lease)), function_(lease_->function(name)) {}

std::size_t NativeFunction::execute(nb::handle input, nb::handle output,
                                    const CallOptions& options) const {
  std::optional<BufferView> in;
  std::optional<BufferView> out;
  const base::Bytes from = input.is_none() ? base::Bytes() : in.emplace(input).bytes();
  const auto to = output.is_none() ? base::MutableBytes() : out.emplace(output, true).bytes();
  Future future;
  {
    // Memory that is not a pool's is copied first.
    std::optional<ReleasedGil> released;
    if (from.size() >= long_copy) released.emplace();
    future = function_.async(from, to, options);
  }
  return await_call(future);
}

nb::object NativeFunction::call_typed(const nb::list& arguments, std::size_t fixed_result_size,
                                      const CallOptions& options) const {
  const auto& engine = detail::FunctionAccess::engine_of(function_);
  detail::Callee& callee = detail::FunctionAccess::callee_of(function_);
  const rdmalib::MemoryPool pool = lease_->pool();
  std::deque<BufferView> views;
  std::vector<detail::EncodableArgument> encodable;
  for (const nb::handle argument : arguments) {
    const BufferView& view = views.emplace_back(argument);
    encodable.push_back(
        {&view, view.bytes().size(), view.bytes().data(), [](const void* erased, std::byte* to) {
           std::ranges::copy(static_cast<const BufferView*>(erased)->bytes(), to);
         }});
  }
  const detail::TypedInput input(*engine, callee, encodable);
  const base::Deadline deadline = options.timeout ? base::after(*options.timeout) : base::never;

  for (CallOptions left = options;;) {
    const std::size_t usual = callee.usual_result_size.load(std::memory_order_relaxed);
    CallBuffer output =
        CallBuffer::allocate(pool, std::max({fixed_result_size, usual, detail::small_call_size}));
    Future future = detail::FutureAccess::of(
        detail::Engine::submit(engine, callee, input.input(), output.bytes, left,
                               {.operation = wire::Operation::TypedCall}));
    const std::size_t size = await_call(future);
    const detail::Call& call = detail::FutureAccess::call_of(future);
    detail::note_result_size(callee, size);
    try {
      if (detail::has_kept_result(call)) {
        const ReleasedGil released;
        detail::fetch_kept(call, deadline, [&](std::size_t needed) {
          return (output = CallBuffer::allocate(pool, needed)).bytes;
        });
      }
      return export_bytes(output.bytes.first(size), std::move(output.owner), true);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::ExecutorLost || call.state.retries_used >= left.retries) throw;
      left.retries -= call.state.retries_used + 1;
      if (left.timeout) left.timeout = deadline - base::Clock::now();
    }
  }
}

}  // namespace rfaas::python
