#include "executor/manager_link.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <string_view>

namespace rfaas::executor {
namespace {

base::Descriptor dial(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.copy(address.sun_path, sizeof address.sun_path - 1) != path.size()) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("the socket path {} is too long", path));
  }
  auto socket = base::own(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    base::throw_errno("reach the executor manager");
  }
  return socket;
}

base::Descriptor inherit() {
  if (::fcntl(wire::executor_socket, F_SETFD, FD_CLOEXEC) != 0) {
    throw Error(ErrorCode::InvalidArgument, "this program is started by executor_manager only");
  }
  return base::Descriptor(wire::executor_socket);
}

}  // namespace

ManagerLink::ManagerLink(const char* path) : socket_(path != nullptr ? dial(path) : inherit()) {}

bool ManagerLink::fill(base::MutableBytes into, std::vector<base::Descriptor>& descriptors) {
  while (!into.empty()) {
    const auto size = base::receive_with_descriptors(socket_.get(), into, descriptors);
    if (size > 0) {
      into = into.subspan(static_cast<std::size_t>(size));
    } else if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
      base::wait_for(socket_.get(), POLLIN, base::never);
    } else {
      return false;
    }
  }
  return true;
}

std::optional<ManagerLink::Frame> ManagerLink::receive() {
  Frame frame;
  std::array<std::byte, wire::executor_frame_prefix> prefix{};
  if (!fill(prefix, frame.descriptors)) return std::nullopt;
  const auto size = base::load<std::uint32_t>(prefix.data());
  if (size > wire::max_frame_size) return std::nullopt;
  frame.type = base::load<wire::MessageType>(prefix.data() + 4);
  frame.body.resize(size);
  if (!fill(frame.body, frame.descriptors)) return std::nullopt;
  return frame;
}

void ManagerLink::send(wire::MessageType type, const wire::Blob& body) {
  wire::Blob frame;
  wire::Writer{frame}(static_cast<std::uint32_t>(body.size()), type);
  frame.insert(frame.end(), body.begin(), body.end());
  for (base::Bytes left = frame; !left.empty();) {
    const auto size = base::send_with_descriptors(socket_.get(), left, {});
    if (size >= 0) {
      left = left.subspan(static_cast<std::size_t>(size));
    } else if (errno == EAGAIN || errno == EINTR) {
      base::wait_for(socket_.get(), POLLOUT, base::never);
    } else {
      return;  // The next receive finds the socket closed.
    }
  }
}

}  // namespace rfaas::executor
