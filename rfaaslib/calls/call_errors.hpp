#pragma once

#include <string_view>

#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

[[noreturn]] void throw_no_such_worker(unsigned index, std::size_t workers);

/// For a forked child that uses what it inherited.
[[noreturn]] void throw_inherited();

/// "function NAME <what happened>".
Error call_error(const Call& call, ErrorCode code, std::string_view what_happened);

/// For a call that timed out or was cancelled.
Error abort_error(const Call& call, ErrorCode reason, bool started);

/// For a call whose payload could not be made ready.
Error preparation_error(const Call& call, const std::exception& error);

Error state_lost_error(const Call& call, unsigned worker);

/// For a result that its worker kept, and that went with it.
Error result_lost_error(const Call& call);

/// For a reply that carries no result. Throws TransportError if it makes no sense.
Error reply_error(const Call& call, const wire::Reply& reply, base::Bytes body);

}  // namespace rfaas::detail
