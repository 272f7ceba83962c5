#include "rdmalib/transport/shm/shm_connection.hpp"

#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>
#include "base/os/process.hpp"

namespace rdmalib::shm {
namespace {

/// GCC emits the x86 instruction only when it is told that the processor has it. All of them do, or
/// pass over it.
void prefetch_for_writing(const Slot& slot) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(slot.stamp));
#else
  __builtin_prefetch(&slot, 1);
#endif
}

/// Has the pages made on this thread's NUMA node, though it is the peer that writes them first.
/// Touching them all here would slow a cold start. If the kernel refuses, they get its default
/// placement.
void prefer_this_node(const base::Mapping& shared) {
  constexpr unsigned max_nodes = 1024;
  constexpr unsigned word_bits = std::numeric_limits<unsigned long>::digits;
  const unsigned node = base::current_numa_node();
  if (node >= max_nodes) return;
  std::array<unsigned long, max_nodes / word_bits> nodes{};
  nodes[node / word_bits] = 1UL << node % word_bits;
  ::syscall(SYS_mbind, shared.data(), shared.size(), MPOL_PREFERRED, nodes.data(), max_nodes + 1UL,
            0);
}

/// Takes the page faults of the small messages ahead of the first calls.
void touch_slots(const base::Mapping& mapping) {
  auto& slots = reinterpret_cast<Ring*>(mapping.data())->slots;
  slots.front().stamp += 0;
  slots.back().stamp += 0;
}

/// A head has just been written word by word. A wider load would stall until those stores retire.
void copy_head(std::byte* to, const Head& head) {
#pragma GCC unroll 8
  for (std::size_t at = 0; at < head_size; at += word_size) {
    auto word = base::load<std::uint64_t>(&head[at]);
    asm("" : "+r"(word));
    base::store(to + at, word);
  }
}

[[noreturn]] void throw_bad_stamp(std::uint64_t number) {
  throw_protocol_error(
      fmt::format("stamped message {} with a bad size, or sent more than its credit", number));
}

}  // namespace

LocalEnd::LocalEnd()
    : domain(process_domain<ShmDomain>()),
      ring_file(base::sealed_memory_file("rfaas-ring", sizeof(Ring))),
      ring(base::Mapping::shared(ring_file.get(), sizeof(Ring), PROT_READ | PROT_WRITE)),
      bell(make_bell()),
      peers_wake_set(make_wake_set(bell, EPOLLIN | EPOLLET)) {
  prefer_this_node(ring);
  touch_slots(ring);
}

ShmConnection::ShmConnection(base::Descriptor socket, LocalEnd& local,
                             std::span<base::Descriptor, LocalEnd::passed_count> passed)
    : SocketConnection(std::move(socket)),
      inbound_(std::move(local.ring)),
      outbound_(map_from_peer(passed[0].get(), sizeof(Ring), PROT_READ | PROT_WRITE)),
      peer_regions_(passed[1].get()),
      domain_(local.domain),
      bell_(std::move(local.bell)),
      wake_set_(std::move(passed[2])) {
  set_traits({.shares_memory = true,
              .batches = true,
              .has_atomics = true,
              .inline_size = max_message_size});
  touch_slots(outbound_);
  watch_.update(wake_set_.get(), this->socket(), false);
}

inline std::byte* ShmConnection::next_message(std::size_t size) const {
  return outbound().message((stamped_ + held_back_.size()) % ring_slots, size);
}

inline bool ShmConnection::has_deferred_work() const {
  return inbound().news != news_seen_ || peer_regions_.has_stale() || !unsent_offers_.empty();
}

inline void ShmConnection::stamp(std::size_t size) {
  Word& word = outbound().slots[stamped_ % ring_slots].stamp;
  const std::uint64_t value = make_stamp(++stamped_, size);
  if (first_slot_ == nullptr) {
    first_slot_ = &word;
    first_stamp_ = value;
  } else {
    word.store(value, std::memory_order_release);
    first_stamp_ += one_follower;
  }
}

/// This stores the stamp and then loads `armings`; a sleeper does the reverse. Neither pair can be
/// reordered, so at least one side sees the other and no wake-up is lost.
///
/// A sequentially consistent store would do, but on x86 that is an exchange, which waits for the
/// message's own stores. A polling peer can take the cache line back in between.
inline void ShmConnection::publish() {
  if (first_slot_ == nullptr) return;
  std::exchange(first_slot_, nullptr)->store(first_stamp_, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  // The next fence then need not wait for its cache line.
  prefetch_for_writing(outbound().slots[stamped_ % ring_slots]);
  const std::uint64_t armings = inbound().armings;
  if (armings == rung_for_) return;
  rung_for_ = armings;
  ring(bell_);
}

inline void ShmConnection::commit(std::size_t size) {
  if (unsent_offers_.empty()) [[likely]] {
    stamp(size);
  } else {
    hold_back(size);
  }
}

[[gnu::noinline]] void ShmConnection::hold_back(std::size_t size) {
  held_back_.push(size);
  send_offers();
}

[[gnu::noinline]] void ShmConnection::write_posted() {
  const auto messages = std::span(posted_).first(std::exchange(posted_count_, 0));
  if (!may_send()) return;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    prefetch_for_writing(outbound().slots[(stamped_ + i) % ring_slots]);
  }
  for (const Posted& message : messages) {
    constexpr std::size_t first_line = cache_line - word_size;
    std::byte* to = next_message(message.size);
    std::memcpy(to, message.bytes.data(), first_line);
    if (message.size > first_line) {
      std::memcpy(to + first_line, &message.bytes[first_line], cache_line);
    }
    commit(message.size);
  }
}

/// Where the next message goes, or null if it is to be dropped.
inline std::byte* ShmConnection::begin_message(std::size_t size) {
  check_message_size(size);
  if (posted_count_ != 0) [[unlikely]] {
    write_posted();
  }
  return may_send() ? next_message(size) : nullptr;
}

[[gnu::always_inline]] inline void ShmConnection::write_message(const Head& head,
                                                                base::Bytes body) {
  std::byte* message = begin_message(head_size + body.size());
  if (message == nullptr) return;
  copy_head(message, head);
  base::copy_bytes(message + head_size, body.data(), body.size());
  commit(head_size + body.size());
}

void ShmConnection::send(const Head& head, base::Bytes body) {
  guarded([&] {
    write_message(head, body);
    publish();
  });
}

void ShmConnection::post(const Head& head, base::Bytes body) {
  guarded([&] {
    if (body.size() > sizeof(Posted::bytes) - head_size || posted_count_ == posted_.size()) {
      write_message(head, body);
      return;
    }
    Posted& message = posted_[posted_count_++];
    message.size = head_size + body.size();
    copy_head(message.bytes.data(), head);
    base::copy_bytes(&message.bytes[head_size], body.data(), body.size());
  });
}

void ShmConnection::flush() {
  guarded([&] {
    if (posted_count_ != 0) write_posted();
    publish();
  });
}

Ticket ShmConnection::send(std::span<const Piece> message) {
  guarded([&] {
    const std::size_t size = checked_size(message, Access::LocalRead);
    std::byte* to = begin_message(size);
    if (to == nullptr) return;
    gather(to, message);
    commit(size);
    publish();
  });
  return {};
}

/// Returns the size of its first message.
[[gnu::noinline]] std::size_t ShmConnection::begin_batch(std::uint64_t stamp) const {
  const std::size_t followers = stamp / one_follower;
  const std::size_t size = stamp % one_follower;
  if (followers >= ring_slots || size < head_size || size > max_message_size) {
    throw_bad_stamp(received_ + 1);
  }
  for (std::size_t i = 1; i <= followers; ++i) {
    __builtin_prefetch(&inbound().slots[(received_ + i) % ring_slots]);
  }
  return size;
}

base::MutableBytes ShmConnection::poll() {
  return guarded([&]() -> base::MutableBytes {
    const std::int64_t stamp = next_stamp();
    if (stamp < 0) {
      if (has_deferred_work() || socket_closed_ || (news_seen_ & closed_flag) != 0) [[unlikely]] {
        poll_while_idle();
      }
      return {};
    }
    auto size = static_cast<std::size_t>(stamp);
    if (size < head_size || size > max_message_size) [[unlikely]] {
      size = begin_batch(size);
    }
    std::byte* message = inbound().message(received_++ % ring_slots, size);
    __builtin_prefetch(&inbound().slots[received_ % ring_slots]);
    return {message, size};
  });
}

void ShmConnection::arm() {
  guarded([&] {
    wait(0);
    ++outbound().armings;
  });
}

void ShmConnection::sleep(base::Deadline deadline) {
  guarded([&] {
    while (!has_message() && !peer_has_gone()) {
      if (has_deferred_work()) do_deferred_work();
      ++outbound().armings;
      if (has_message()) return;
      const int milliseconds = base::milliseconds_until(deadline);
      wait(milliseconds);
      if (milliseconds == 0) return;
    }
  });
}

/// Takes the bell's event, if there is one, and deals with the socket's.
void ShmConnection::wait(int milliseconds) {
  std::array<epoll_event, 2> events{};
  ::epoll_wait(wake_set_.get(), events.data(), events.size(), milliseconds);
  if (events[0].data.u64 != SocketWatch::tag && events[1].data.u64 != SocketWatch::tag) return;
  receive_offers();
  send_offers();
}

[[gnu::noinline]] void ShmConnection::poll_while_idle() {
  if (has_deferred_work()) do_deferred_work();
  const bool gone = socket_closed_ || (news_seen_ & closed_flag) != 0;
  if (gone && !has_message()) throw_disconnected();
}

void ShmConnection::do_deferred_work() {
  if (peer_regions_.has_stale()) peer_regions_.drop_stale();
  if (const std::uint64_t news = inbound().news; news != news_seen_) {
    news_seen_ = news;
    receive_offers();
  }
  if (!unsent_offers_.empty()) send_offers();
}

void ShmConnection::send_offers() {
  while (!unsent_offers_.empty() && send_offer(*unsent_offers_.front())) unsent_offers_.pop();
  watch_.update(wake_set_.get(), socket(), !unsent_offers_.empty());
  if (!unsent_offers_.empty()) return;
  for (; !held_back_.empty(); held_back_.pop()) stamp(held_back_.front());
  publish();
}

std::optional<int> ShmConnection::peer_process() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0) {
    return std::nullopt;
  }
  return peer.pid;
}

void ShmConnection::before_hanging_up() { outbound().news |= closed_flag; }

}  // namespace rdmalib::shm
