#include "rfaaslib/calls/call_errors.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace rfaas::detail {

[[gnu::noinline]] void throw_no_such_worker(unsigned index, std::size_t workers) {
  throw Error(
      ErrorCode::InvalidArgument,
      fmt::format("there is no worker {}: the lease has {}, counted from 0", index, workers));
}

[[gnu::noinline]] void throw_inherited() {
  throw Error(ErrorCode::InvalidArgument,
              "a forked child cannot use its parent's client or lease: make a new Client there");
}

Error call_error(const Call& call, ErrorCode code, std::string_view what_happened) {
  return {code, fmt::format("function {} {}", base::printable(call.callee->name), what_happened)};
}

Error abort_error(const Call& call, ErrorCode reason, bool started) {
  const char* what = reason == ErrorCode::Timeout ? "timed out" : "was cancelled";
  const char* when = call.state.number == 0 ? "before it was sent" : "before it had started";
  if (call.state.may_have_run) when = "while it waited to be run again";
  return call_error(call, reason,
                    fmt::format("{} {}", what, started ? "and its executor was stopped" : when));
}

Error preparation_error(const Call& call, const std::exception& error) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  return call_error(call, no_memory ? ErrorCode::OutOfMemory : ErrorCode::SystemError,
                    std::string("was not called: ") + error.what());
}

[[gnu::noinline]] Error state_lost_error(const Call& call, unsigned worker) {
  return call_error(call, ErrorCode::StateLost,
                    fmt::format("was not called: it needs the state of worker {}, which has "
                                "restarted and has not been restored (see Lease::on_worker_start)",
                                worker));
}

Error result_lost_error(const Call& call) {
  return call_error(call, ErrorCode::ExecutorLost,
                    "has run, but its executor was lost before its result had arrived");
}

Error reply_error(const Call& call, const wire::Reply& reply, base::Bytes body) {
  const std::size_t capacity = call.payload.output.size();
  const auto with_reason = [&](ErrorCode code, std::string_view what) {
    const std::string reason =
        base::printable({reinterpret_cast<const char*>(body.data()), body.size()});
    return call_error(call, code, reason.empty() ? what : fmt::format("{}: {}", what, reason));
  };
  switch (reply.status) {
    case wire::Status::TooSmall: {
      const auto text =
          fmt::format("needs {} bytes of output, and the buffer has {}", reply.size, capacity);
      return {ErrorCode::OutputTooSmall, call_error(call, ErrorCode::OutputTooSmall, text).what(),
              reply.size};
    }
    case wire::Status::Overrun:
      return call_error(call, ErrorCode::FunctionCrashed,
                        fmt::format("wrote past the end of its output of {} bytes", capacity));
    case wire::Status::Failed:
      return with_reason(ErrorCode::FunctionFailed, "failed");
    case wire::Status::NoMemory:
      return with_reason(ErrorCode::OutOfMemory, "found no room in its executor");
    case wire::Status::Unsuitable:
      return with_reason(ErrorCode::InvalidArgument, "cannot take this call");
    default:
      throw rdmalib::TransportError(rdmalib::TransportError::Cause::Protocol,
                                    "a worker's reply does not fit its request");
  }
}

}  // namespace rfaas::detail
