#pragma once

#include <array>
#include <cstdint>

#include "rdmalib/transport/verbs/queue_pair.hpp"

namespace rdmalib::verbs {

/// The receiving half of a connection: which slots hold messages, and the receives that announce
/// them. The peer can earn a credit only from a message that has been taken, so it never lacks a
/// receive as long as at most `spare` of them are owed for such messages.
class Inbox {
 public:
  /// Posts all the receives.
  explicit Inbox(const QueuePair& pair);
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() = default;

  static constexpr bool is_message_size(std::uint64_t size) {
    return size - head_size <= max_body_size;
  }

  [[nodiscard]] bool empty() const { return waiting_ == 0; }
  [[nodiscard]] std::uint64_t taken() const { return taken_; }

  /// Keeps the message that a receive announced. False, from then on, if no correct peer would
  /// have sent it.
  bool keep(const ibv_wc& completion);

  /// The oldest message that was kept.
  base::MutableBytes take() {
    --waiting_;
    return take_new(sizes_[taken_ % ring_slots]);
  }

  /// Short for `keep` and `take` on an empty inbox.
  base::MutableBytes take_new(std::uint32_t size) {
    --spare_left_;
    return {messages_[taken_++ % ring_slots], size};
  }

  [[nodiscard]] bool must_repost() const { return spare_left_ <= 0; }
  [[nodiscard]] bool should_repost() const { return 2 * spare_left_ <= spare_; }

  /// These return 0 or an errno.
  int repost() {
    return post(static_cast<std::uint32_t>(spare_ - std::exchange(spare_left_, spare_)));
  }
  int post(std::uint32_t count);

 private:
  std::byte* ring_;
  std::uint64_t taken_ = 0;
  std::uint32_t waiting_ = 0;
  std::int32_t spare_;
  std::int32_t spare_left_ = spare_;
  bool saw_bad_message_ = false;
  ibv_qp* pair_;
  std::array<std::byte*, ring_slots> messages_{};
  std::array<std::uint32_t, ring_slots> sizes_{};
  ibv_sge dummy_entry_;
  std::array<ibv_recv_wr, wanted_receive_depth> chain_{};
};

}  // namespace rdmalib::verbs
