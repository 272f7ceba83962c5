#include <fmt/core.h>

#include "rfaas/call.hpp"
#include "rfaaslib/calls/direct_call.hpp"
#include "rfaaslib/calls/map.hpp"

namespace rfaas {

const std::string& Function::name() const { return callee_->name; }

const std::string& Function::signature() const { return callee_->signature; }

[[gnu::flatten]] std::size_t Function::execute(const detail::In& in, const detail::Out& out,
                                               const CallOptions& options) const {
  return detail::DirectCall(engine_, *callee_, in, out, options).run();
}

[[gnu::flatten]] Future Function::async(const detail::In& in, const detail::Out& out,
                                        const CallOptions& options) const {
  return detail::FutureAccess::of(detail::Engine::submit(engine_, *callee_, in, out, options, {}));
}

void Function::run_map(std::size_t inputs, std::size_t outputs,
                       const std::function<void(const Starter&)>& next,
                       const std::function<void(std::size_t, Future)>& done,
                       const CallOptions& options) const {
  if (inputs != outputs) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a map has {} inputs and {} outputs", inputs, outputs));
  }
  detail::Map map(engine_, *callee_, options, inputs);
  const Starter start = [&](const detail::In& in, const detail::Out& out) { map.start(in, out); };
  while (!map.finished()) {
    while (map.wants_call()) next(start);
    map.deliver_some(done);
  }
}

}  // namespace rfaas
