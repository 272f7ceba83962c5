#include <fmt/core.h>

#include "rfaas/call.hpp"
#include "rfaaslib/calls/direct_call.hpp"
#include "rfaaslib/calls/map_window.hpp"

namespace rfaas {

using detail::Dispatcher;
using detail::MapWindow;

const std::string& Function::name() const { return callee_->name; }

[[gnu::flatten]] std::size_t Function::execute(const detail::In& in, const detail::Out& out,
                                               const CallOptions& options) const {
  return detail::DirectCall(dispatcher_, *callee_, in, out, options).run();
}

Future Function::async(const detail::In& in, const detail::Out& out,
                       const CallOptions& options) const {
  return Dispatcher::start(dispatcher_, *callee_, in, out, options, {});
}

void Function::run_map(std::size_t inputs, std::size_t outputs,
                       const std::function<void(const Starter&)>& next,
                       const std::function<void(std::size_t, Future)>& done,
                       const CallOptions& options) const {
  if (inputs != outputs) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a map has {} inputs and {} outputs", inputs, outputs));
  }
  MapWindow window(dispatcher_, *callee_, options, inputs);
  const Starter start = [&](const detail::In& in, const detail::Out& out) {
    window.start(in, out);
  };
  try {
    while (!window.finished()) {
      while (window.wants_call()) next(start);
      window.hand_over_some(done);
    }
  } catch (...) {
    // Dropping them would stop executors, and their state with them, for another call's fault.
    window.wait_for_all();
    throw;
  }
}

}  // namespace rfaas
