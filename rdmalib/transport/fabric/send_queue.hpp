#pragma once

#include <rdma/fi_rma.h>

#include "rdmalib/transport/fabric/port.hpp"
#include "rdmalib/transport/fifo.hpp"

namespace rdmalib::fabric {

/// One operation that is within all of the provider's limits.
struct Step {
  enum class Kind : std::uint8_t { Message, Write, Read };

  void add(std::byte* data, std::size_t length, void* descriptor) {
    vectors[count] = {data, length};
    descriptors[count++] = descriptor;
    remote.len += length;
  }

  Kind kind = Kind::Message;
  std::uint8_t count = 0;
  std::uint8_t slot = 0;  ///< The send slot that a message begins in.
  std::array<iovec, max_vectors> vectors{};
  std::array<void*, max_vectors> descriptors{};
  fi_rma_iov remote{};  ///< Of a message, only the length counts.
};

/// Hands steps to the provider in their order. It holds one back while the provider is full, and
/// while the step could overtake an earlier one that it must follow.
class SendQueue {
 public:
  SendQueue(const Port& port, const Port::Attachment& attachment);

  /// The ticket completes once this step and all before it have.
  Ticket push(const Step& step);

  /// Posts what may go. Returns 0 or the provider's error, which may be -FI_EAGAIN.
  std::ptrdiff_t flush();

  void complete(std::uint32_t request);

  /// Whether a message could go now without passing through the queue.
  [[nodiscard]] bool clear_for_message() const {
    return waiting_.empty() && reads_ + unordered_writes_ == 0;
  }

  [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
  [[nodiscard]] bool has_posted() const { return retired_ != posted_; }
  [[nodiscard]] bool idle() const { return completed(last_ticket()); }
  [[nodiscard]] bool slot_in_use(std::size_t slot) const { return slots_in_use_[slot]; }
  [[nodiscard]] Ticket last_ticket() const { return Ticket{posted_ + waiting_.size()}; }
  [[nodiscard]] bool completed(Ticket ticket) const { return ticket <= Ticket{retired_}; }

 private:
  /// The provider may look at the context and the lists until it completes.
  struct Request {
    Context context;
    Step step;
    bool done;
  };

  [[nodiscard]] bool must_wait(const Step& step) const;
  std::ptrdiff_t post(Request& request);

  const Port& port_;
  const Port::Attachment& attachment_;
  std::uint64_t posted_ = 0;
  std::uint64_t retired_ = 0;
  std::size_t reads_ = 0;
  std::size_t unordered_writes_ = 0;
  Fifo<Step> waiting_;
  std::array<bool, ring_slots> slots_in_use_{};
  std::array<Request, max_requests> requests_{};
};

}  // namespace rdmalib::fabric
