#pragma once

#include <cstdint>
#include <string>

#include "base/os/descriptor.hpp"
#include "common/control/key_file.hpp"

namespace rfaas::control {

/// The bytes of a connected socket. It never blocks or raises SIGPIPE. When the connection ends it
/// throws Error with the bare reason, for the caller to say which connection that was.
class Stream {
 public:
  enum class Handshake : std::uint8_t { Done, WantsRead, WantsWrite };

  explicit Stream(base::Descriptor socket) : socket_(std::move(socket)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Call until it is done, before anything else.
  virtual Handshake advance_handshake() { return Handshake::Done; }
  [[nodiscard]] virtual std::string identity() const { return std::string(owner_identity); }

  /// Each returns how many bytes it moved: 0 if the socket is not ready.
  virtual std::size_t read(base::MutableBytes into);
  virtual std::size_t write(base::Bytes bytes);

 private:
  base::Descriptor socket_;
};

}  // namespace rfaas::control
