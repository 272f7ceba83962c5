#pragma once

#include <memory>
#include <vector>

#include "common/wire/call.hpp"
#include "rdmalib/buffer.hpp"
#include "rdmalib/memory/area.hpp"
#include "rfaaslib/calls/layout.hpp"

namespace rfaas::detail {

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

  [[nodiscard]] std::size_t staged_bytes() const {
    return staged_input_.size() + staged_output_.size();
  }

  /// Takes a result that the worker says it wrote to the output's ranges. False if it had none.
  [[nodiscard]] bool accept_placed(std::size_t size) const;

  /// Once nothing can touch what was lent. The call can be sent again.
  void recall();

  /// Once the call has ended.
  void clear() {
    if (has_loans() || staged_bytes() > 0) let_go();
  }

 private:
  class Ranges;

  /// A block of the client's pool that stands in for the user's memory. Empty if there is none.
  using Staging = rdmalib::Buffer<std::byte>;

  void let_go();
  void send_large(wire::Request& request, rdmalib::Connection& connection,
                  const rdmalib::MemoryPool& pool);
  bool send_borrowed(const rdmalib::Head& head, rdmalib::MutableBytes list,
                     rdmalib::Connection& connection);
  void lend_staged(Staging& staged, rdmalib::Access access, rdmalib::Connection& connection,
                   const rdmalib::MemoryPool& pool, Ranges& ranges);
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
  Staging staged_input_;
  Staging staged_output_;
};

}  // namespace rfaas::detail
