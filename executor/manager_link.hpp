#pragma once

#include <optional>
#include <vector>

#include "base/os/descriptor.hpp"
#include "common/wire/executor_messages.hpp"

namespace rfaas::executor {

/// The executor's end of its socket to the manager. Its calls block.
class ManagerLink {
 public:
  struct Frame {
    wire::MessageType type{};
    wire::Blob body;
    std::vector<base::Descriptor> descriptors;
  };

  /// Dials the Unix socket at `path`, or takes the inherited one if that is null.
  explicit ManagerLink(const char* path);
  explicit ManagerLink(base::Descriptor socket) : socket_(std::move(socket)) {}

  /// Nothing once the manager has closed the socket.
  std::optional<Frame> receive();

  template <class Record>
  void send(const Record& record) {
    send(Record::type, wire::encode(record));
  }

  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  void send(wire::MessageType type, const wire::Blob& body);
  bool fill(base::MutableBytes into, std::vector<base::Descriptor>& descriptors);

  base::Descriptor socket_;
};

}  // namespace rfaas::executor
