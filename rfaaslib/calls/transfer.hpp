#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/wire/call.hpp"
#include "rdmalib/memory/area.hpp"
#include "rdmalib/memory_pool.hpp"
#include "rfaaslib/calls/layout.hpp"

namespace rfaas::detail {

/// A block of the client's pool that stands in for the user's memory.
class Staging {
 public:
  Staging(rdmalib::MemoryPool pool, std::size_t size);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  [[nodiscard]] rdmalib::MutableBytes bytes() const { return bytes_; }

 private:
  rdmalib::MemoryPool pool_;
  rdmalib::MutableBytes bytes_;
};

/// How one call's bytes travel, and what it holds meanwhile. Small payloads are copied through the
/// slots. Larger ones go straight from and to registered memory, and any other memory is staged.
class Transfer {
 public:
  Layout input;
  Layout output;

  /// Whether the input must be copied now: it may not last, or the output may overwrite it.
  [[nodiscard]] bool input_at_risk(bool may_run_again) const {
    return input.temporary() ||
           ((input.size() > wire::copy_limit || may_run_again) && input.may_overlap(output));
  }

  /// Replaces the input with a copy in the pool. Throws OutOfMemory.
  void stage_input(const rdmalib::MemoryPool& pool);

  /// Throws TransportError, or some other exception if nothing was sent.
  void send(wire::Request request, rdmalib::Connection& connection,
            const rdmalib::MemoryPool& pool) {
    request.capacity = output.size();
    if ((input.size() | output.size()) < wire::copy_limit && input.contiguous()) {
      rdmalib::Head head;
      request.write(head.data());
      connection.send(head, input.bytes());
    } else {
      send_large(request, connection, pool);
    }
  }

  /// Whether the request lent any memory to the transport or the worker.
  [[nodiscard]] bool has_loans() const { return !areas_.empty(); }

  /// The transport has the input until this completes, even if the reply has come.
  [[nodiscard]] rdmalib::Ticket ticket() const { return ticket_; }

  [[nodiscard]] std::size_t staged_bytes() const;

  /// Takes a result that the worker says it wrote to the output's ranges. False if it had none.
  [[nodiscard]] bool accept_placed(std::size_t size) const;

  /// Once nothing can touch what was lent. The call can be sent again.
  void recall();

  /// Once the call has ended.
  void clear() {
    if (has_loans() || staged_input_ || staged_output_) {
      recall();
      staged_input_.reset();
    }
  }

 private:
  class Ranges;

  void send_large(wire::Request& request, rdmalib::Connection& connection,
                  const rdmalib::MemoryPool& pool);
  bool send_borrowed(const rdmalib::Head& head, rdmalib::MutableBytes list,
                     rdmalib::Connection& connection);
  const rdmalib::Region* hold(rdmalib::Bytes block, rdmalib::Access access,
                              rdmalib::Connection& connection);
  bool lend(const Layout& layout, rdmalib::Access access, rdmalib::Connection& connection,
            Ranges& ranges);
  bool lend(rdmalib::Bytes block, rdmalib::Access access, rdmalib::Connection& connection,
            Ranges& ranges);

  std::vector<std::shared_ptr<rdmalib::Area>> areas_;
  rdmalib::Ticket ticket_{};
  bool output_lent_ = false;
  bool header_claimed_ = false;  // Of the input, in the last of the areas.
  std::optional<Staging> staged_input_;
  std::optional<Staging> staged_output_;
};

}  // namespace rfaas::detail
