#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "base/os/clock.hpp"

namespace base {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Throws std::system_error for errno, with the message "cannot <action>: <reason>".
[[noreturn]] void throw_errno(std::string_view action);

/// Owns what a system call returned, or throws as throw_errno does if that was -1.
Descriptor own(int number, std::string_view action);

/// Reads to the end, or stops soon after it has more than `limit` bytes. It waits for a descriptor
/// that does not block. Throws as throw_errno does.
std::string read_all(int descriptor, std::string_view action, std::size_t limit = SIZE_MAX);

/// Writes all of it to a descriptor that blocks, or throws as throw_errno does.
void write_all(int descriptor, Bytes bytes, std::string_view action);

/// Waits for any of poll's `events`, an error or a hang-up. False if the deadline came first.
bool wait_for(int descriptor, short events, Deadline deadline);

/// Two connected Unix sockets of the given type, both non-blocking and closed on exec.
std::pair<Descriptor, Descriptor> socket_pair(int type);

inline constexpr std::size_t max_passed_descriptors = 8;

/// One sendmsg on a Unix socket, with descriptors attached. Never blocks or raises SIGPIPE.
/// Returns what sendmsg does.
std::ptrdiff_t send_with_descriptors(int socket, Bytes bytes, std::span<const int> descriptors);

/// One recvmsg that appends whatever descriptors came to `descriptors`. Never blocks. Returns
/// what recvmsg does, or -1 with EMFILE if some descriptors were lost.
std::ptrdiff_t receive_with_descriptors(int socket, MutableBytes into,
                                        std::vector<Descriptor>& descriptors);

/// Fills `into` from the kernel's random number generator.
void fill_random(MutableBytes into);

}  // namespace base
