#include "common/control/stream.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/text.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

std::size_t bytes_moved(ssize_t result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0) throw Error(ErrorCode::Unreachable, "it closed the connection");
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw Error(ErrorCode::Unreachable, base::errno_text(errno));
}

}  // namespace

std::size_t Stream::read(base::MutableBytes into) {
  return bytes_moved(::recv(socket(), into.data(), into.size(), MSG_DONTWAIT));
}

std::size_t Stream::write(base::Bytes bytes) {
  return bytes_moved(::send(socket(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

}  // namespace rfaas::control
