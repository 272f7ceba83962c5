#include "base/os/descriptor.hpp"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace base {
namespace {

struct ControlSpace {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * max_passed_descriptors)> bytes{};
};

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor old(std::exchange(number_, other.release()));
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void throw_errno(std::string_view action) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot " + std::string(action));
}

Descriptor own(int number, std::string_view action) {
  if (number < 0) throw_errno(action);
  return Descriptor(number);
}

std::string read_all(int descriptor, std::string_view action, std::size_t limit) {
  std::string bytes;
  struct stat status{};
  if (::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    bytes.reserve(std::min(static_cast<std::size_t>(status.st_size), limit));
  }
  std::array<char, 32'768> block{};
  while (bytes.size() <= limit) {
    const ssize_t count = ::read(descriptor, block.data(), block.size());
    if (count == 0) break;
    if (count > 0) {
      bytes.append(block.data(), static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      wait_for(descriptor, POLLIN, never);
    } else if (errno != EINTR) {
      throw_errno(action);
    }
  }
  return bytes;
}

void write_all(int descriptor, Bytes bytes, std::string_view action) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_errno(action);
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

bool wait_for(int descriptor, short events, Deadline deadline) {
  pollfd wanted{descriptor, events, 0};
  while (true) {
    const int ready = ::poll(&wanted, 1, milliseconds_until(deadline));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw_errno("wait on a descriptor");
    if (Clock::now() >= deadline) return false;
  }
}

std::pair<Descriptor, Descriptor> socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("create a socket pair");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::ptrdiff_t send_with_descriptors(int socket, Bytes bytes, std::span<const int> descriptors) {
  if (descriptors.size() > max_passed_descriptors) throw std::length_error("too many descriptors");
  iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  ControlSpace control;
  if (!descriptors.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::ptrdiff_t receive_with_descriptors(int socket, MutableBytes into,
                                        std::vector<Descriptor>& descriptors) {
  iovec piece{into.data(), into.size()};
  ControlSpace control;
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();
  const std::ptrdiff_t size = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return size;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    const auto* numbers = reinterpret_cast<const std::byte*>(CMSG_DATA(header));
    for (std::size_t at = 0; at < header->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      descriptors.emplace_back(load<int>(numbers + at));
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) == 0) return size;
  errno = EMFILE;
  return -1;
}

void fill_random(MutableBytes into) {
  while (!into.empty()) {
    const auto got = ::getrandom(into.data(), into.size(), 0);
    if (got < 0 && errno != EINTR) throw_errno("get random bytes");
    if (got > 0) into = into.subspan(static_cast<std::size_t>(got));
  }
}

}  // namespace base
