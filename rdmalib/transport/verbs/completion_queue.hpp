#pragma once

#include "rdmalib/transport/verbs/device.hpp"

namespace rdmalib::verbs {

/// A promise to the device that one thread at a time uses a connection's queues, so that it can
/// leave out their locks. Devices have few of these or none, and the queues then keep their locks.
class ThreadDomain {
 public:
  explicit ThreadDomain(const Device& device);

  [[nodiscard]] bool granted() const { return parent_ != nullptr; }

  /// To create the queues in. It protects the same regions as the device's.
  [[nodiscard]] ibv_pd* protection_domain() const { return granted() ? parent_.get() : plain_; }

 private:
  ibv_pd* plain_;
  Owned<ibv_td> thread_;
  Owned<ibv_pd> parent_;
};

/// One connection's completions, with the channel that announces them.
class CompletionQueue {
 public:
  CompletionQueue(const Device& device, const ThreadDomain& domain, std::uint32_t size);

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  /// As ibv_poll_cq, but it may fill in only wr_id, status, opcode, imm_data and vendor_err.
  int poll(int room, ibv_wc* into) const {
    return lockless_ == nullptr ? ibv_poll_cq(get(), room, into) : poll_without_lock(room, into);
  }

  /// Asks for one notification, of the next completion. Returns 0 or an errno.
  int arm();

  /// Readable from a notification until it is consumed.
  [[nodiscard]] int descriptor() const { return channel_->fd; }
  void consume_notifications();

 private:
  int poll_without_lock(int room, ibv_wc* into) const;

  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> queue_;
  ibv_cq_ex* lockless_ = nullptr;  ///< The same queue. On mlx5 only this form does without a lock.
  unsigned armings_ = 0;
};

}  // namespace rdmalib::verbs
