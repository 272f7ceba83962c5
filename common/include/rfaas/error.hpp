#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "rdmalib/api.hpp"

namespace rfaas {

/// Why something failed. The numbers never change, and later releases may add more.
enum class ErrorCode : std::uint8_t {
  InvalidArgument = 1,        ///< The program asked for something that makes no sense.
  InvalidSettings = 2,        ///< A settings, database or key file cannot be used.
  LibraryNotFound = 3,        ///< The library's file cannot be read.
  LibraryNotLoadable = 4,     ///< It is no shared library, or loading it failed, crashed or hung.
  FunctionNotFound = 5,       ///< The library does not itself define that function.
  OutputTooSmall = 6,         ///< The result does not fit: see Error::size_needed.
  FunctionFailed = 7,         ///< The function threw, or reported a failure.
  FunctionCrashed = 8,        ///< The function ended its executor, or wrote past its output.
  ExecutorLost = 9,           ///< The executor, its node or the link went away under the call.
  Timeout = 10,               ///< The deadline passed.
  Cancelled = 11,             ///< The call was cancelled.
  LeaseEnded = 12,            ///< The lease was released or cancelled.
  AccessDenied = 13,          ///< The key is wrong, or does not allow this.
  NoCapacity = 14,            ///< No node has the cores or the memory free.
  Unreachable = 15,           ///< Nobody listens there, or the server fell silent.
  TransportUnavailable = 16,  ///< The transport that was asked for cannot be used.
  OutOfMemory = 17,           ///< A memory limit was reached, here or in the executor.
  ProtocolError = 18,         ///< A peer speaks another version, or sent nonsense.
  SystemError = 19,           ///< The operating system refused something.
  StateLost = 20,             ///< The call needs its worker's state, and that has restarted.
  DataLost = 21               ///< A value went with its worker, and cannot be made again.
};

/// Its name as written above, such as "Timeout".
RFAAS_API std::string_view to_string(ErrorCode code);

/// What the client library throws. The message says what failed and, where it can, what to do.
class RFAAS_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::size_t size_needed = 0)
      : std::runtime_error(message), code_(code), size_needed_(size_needed) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

  /// For OutputTooSmall, the bytes that the result needs. Otherwise 0.
  [[nodiscard]] std::size_t size_needed() const noexcept { return size_needed_; }

 private:
  ErrorCode code_;
  std::size_t size_needed_;
};

}  // namespace rfaas
