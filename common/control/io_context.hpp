#pragma once

#include "common/control/event_loop.hpp"

namespace boost::asio {
class io_context;
}

namespace rfaas::control {

/// For code that uses Asio or Beast itself on the loop's thread.
boost::asio::io_context& io_context_of(EventLoop& loop);

}  // namespace rfaas::control
