#pragma once

#include <memory>
#include <optional>

#include "base/os/mapping.hpp"
#include "rdmalib/transport/verbs/completion_queue.hpp"
#include "rdmalib/transport/verbs/layout.hpp"
#include "rdmalib/transport/verbs/link.hpp"

namespace rdmalib::verbs {

/// Room for a ring of slots, under a key of its own.
class PinnedSlots {
 public:
  PinnedSlots(const Device& device, unsigned flags);

  [[nodiscard]] std::byte* data() const { return pages_.data(); }
  [[nodiscard]] const ibv_mr& keys() const { return *region_; }

 private:
  base::Mapping pages_;
  Owned<ibv_mr> region_;
};

/// Owns the kernel's objects for one end of a connection, and watches their events.
class QueuePair {
 public:
  /// The link is bound to a device.
  explicit QueuePair(std::unique_ptr<Link> link);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] ibv_qp* get() const { return pair_; }
  [[nodiscard]] Link& link() const { return *link_; }
  [[nodiscard]] const CompletionQueue& completions() const { return completions_; }
  [[nodiscard]] const QueueSizes& shape() const { return shape_; }
  [[nodiscard]] const PinnedSlots& ring() const { return ring_; }
  [[nodiscard]] const PinnedSlots& staging() const { return staging_; }

  /// Readable while `watch` has something to do, and for good after `cut`.
  [[nodiscard]] int descriptor() const { return watcher_.get(); }

  /// Asks for one notification, of the next completion. Returns 0 or an errno.
  int arm() { return completions_.arm(); }

  /// Waits for events until the deadline at most, and consumes them. Returns the error if one of
  /// them ends the connection.
  std::optional<TransportError> watch(base::Deadline deadline);

  /// The same without waiting. It leaves a completion's notification to whoever has armed for it.
  std::optional<TransportError> check_health();

  /// Tells the peer, and stops all transfers in both directions.
  void cut();

 private:
  enum class Source : std::uint32_t { Completions, Link, AsyncEvents };

  QueueSizes create();
  void add_to_watcher(int descriptor, Source source);
  std::optional<TransportError> consume_events(int timeout_ms, bool with_notifications);
  std::optional<TransportError> consume_mail();

  // Destroyed from the bottom up, which is the order that rdma-core asks for. The queue pair goes
  // with the link, and from then on the device touches no memory for this connection.
  std::shared_ptr<Device> device_;
  ThreadDomain thread_domain_;
  CompletionQueue completions_;
  PinnedSlots ring_;
  PinnedSlots staging_;
  std::unique_ptr<Link> link_;
  ibv_qp* pair_ = nullptr;
  QueueSizes shape_;
  AsyncEvents async_events_;
  base::Descriptor watcher_;
};

}  // namespace rdmalib::verbs
