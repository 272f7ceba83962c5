#include "rdmalib/transport/verbs/verbs_connection.hpp"

#include <fmt/core.h>

#include <ctime>

#include "base/os/backoff.hpp"
#include "base/text.hpp"

namespace rdmalib::verbs {
namespace {

using namespace std::chrono_literals;

/// Events cost a system call, so a polling end looks for them only after this long a silence.
constexpr auto watch_interval = 10ms;
constexpr unsigned polls_per_clock_reading = 32;

/// How long closing waits for what was sent to arrive.
constexpr auto linger_limit = 250ms;

/// Retries give up much sooner, except on iWARP, where TCP's may take many minutes.
constexpr auto stall_limit = 30s;

constexpr int completion_batch = 16;

std::chrono::nanoseconds coarse_time() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

TransportError error_of(const ibv_wc& completion) {
  const auto because = [&](Cause cause, const char* meaning) {
    return TransportError(cause,
                          fmt::format("{} ({}, vendor code {:#x})", meaning,
                                      ibv_wc_status_str(completion.status), completion.vendor_err));
  };
  switch (completion.status) {
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
      return because(Cause::AccessDenied,
                     "the peer refused an access: its key is stale, its range is outside the "
                     "region, or the region lacks the access flag");
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
      return because(Cause::AccessDenied, "the RDMA device refused an access to local memory");
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return because(Cause::Protocol, "a message was sent that the peer had given no credit for");
    case IBV_WC_RETRY_EXC_ERR:
      return because(Cause::Disconnected, "the peer stopped answering");
    default:
      return because(Cause::Disconnected, "the connection was lost");
  }
}

std::uint8_t read_depth(int device_limit) {
  constexpr int wanted = 16;
  return static_cast<std::uint8_t>(std::clamp(device_limit, 0, wanted));
}

}  // namespace

VerbsConnection::VerbsConnection(std::unique_ptr<Link> link)
    : pair_(std::move(link)), inbox_(pair_), sends_(pair_.get(), pair_.shape()) {}

VerbsConnection::~VerbsConnection() {
  if (inherited()) return;
  if (started_ && lingers_ && !failure_ && !sends_.is_idle()) linger(base::after(linger_limit));
  fail({Cause::Disconnected, "the connection was closed"});
  drain();  // Flushes that are still to come go with the queue pair.
}

Offer VerbsConnection::offer() const {
  return {.ring_address = base::address_of(pair_.ring().data()),
          .ring_key = pair_.ring().keys().rkey,
          .max_transfer = pair_.shape().max_transfer,
          // No attribute tells which iWARP devices have them.
          .has_immediates = !pair_.device().is_iwarp(),
          .has_atomics = pair_.device().has_atomics(),
          .reads_started = read_depth(pair_.device().limits().max_qp_init_rd_atom),
          .reads_answered = read_depth(pair_.device().limits().max_qp_rd_atom)};
}

void VerbsConnection::agree(const Offer& peer) {
  if (peer.max_transfer < sizeof(std::uint64_t)) {
    refuse({Cause::Protocol,
            fmt::format("the peer claims a message limit of {} bytes", peer.max_transfer)});
  }
  const Offer own = offer();
  const QueueSizes& shape = pair_.shape();
  const std::uint32_t max_transfer = std::min(own.max_transfer, peer.max_transfer);
  const std::uint32_t inline_size = std::min(shape.inline_size, max_transfer);
  peer_ = peer;
  for (std::size_t i = 0; i < ring_slots; ++i) {
    peer_messages_[i] = peer.ring_address + slot_offset(i) + slot_prefix;
  }
  uses_immediates_ = own.has_immediates && peer.has_immediates;
  if (uses_immediates_ && shape.write_entries >= 2) quick_limit_ = inline_size + 1;
  sends_.connect_to(peer.ring_key, max_transfer);
  const std::size_t prefix = uses_immediates_ ? 0 : std::min<std::size_t>(slot_prefix, inline_size);
  set_traits({.needs_local_regions = true,
              .batches = quick_limit_ > head_size,
              .has_atomics = own.has_atomics && peer.has_atomics,
              .inline_size = inline_size - prefix,
              .max_transfer = max_transfer});
}

void VerbsConnection::say_hello() {
  started_ = true;
  sends_.add(IBV_WR_SEND, 0, 0);
  flush();
}

void VerbsConnection::await_delivery(base::Deadline deadline) {
  linger(deadline);
  if (sends_.is_idle()) return;
  if (failure_) report();
  refuse({Cause::Unreachable, "its card did not answer in time"});
}

bool VerbsConnection::heard_hello() {
  arm();
  advance();
  if (!started_ && failure_) report();
  return started_;
}

[[gnu::noinline]] base::MutableBytes VerbsConnection::repost_and_return(
    base::MutableBytes message) {
  repost();
  return message;
}

inline base::MutableBytes VerbsConnection::delivered(base::MutableBytes message) {
  return inbox_.must_repost() ? repost_and_return(message) : message;
}

base::MutableBytes VerbsConnection::poll() {
  if (!inbox_.empty() || failure_) [[unlikely]] {
    return take_kept();
  }
  const int count = pair_.completions().poll(1, &polled_);
  if (count == 1 && polled_.status == IBV_WC_SUCCESS && polled_.opcode == IBV_WC_RECV_RDMA_WITH_IMM)
      [[likely]] {
    const std::uint32_t size = be32toh(polled_.imm_data);
    if (Inbox::is_message_size(size)) [[likely]] {
      return delivered(inbox_.take_new(size));
    }
  }
  return poll_slowly(count);
}

[[gnu::noinline]] base::MutableBytes VerbsConnection::take_kept() {
  if (!inbox_.empty()) return delivered(inbox_.take());
  if (failure_) report();
  return {};
}

[[gnu::noinline]] base::MutableBytes VerbsConnection::poll_slowly(int count) {
  if (count == 0) {
    if (inbox_.should_repost()) repost();
    note_idle();
  } else {
    if (count > 0) handle(polled_);
    advance();
  }
  return take_kept();
}

bool VerbsConnection::completed(Ticket ticket) {
  const auto is_done = [&] { return static_cast<std::uint64_t>(ticket) <= sends_.finished(); };
  if (reported_) report();
  if (is_done() && !sends_.has_backlog()) return true;
  advance();
  if (is_done()) return true;
  note_idle();
  if (failure_ && !is_done()) report();
  return is_done();
}

void VerbsConnection::arm() {
  if (reported_) report();
  watch(base::Deadline{});
  request_notification();
}

void VerbsConnection::sleep(base::Deadline deadline) {
  if (reported_) report();
  const bool owes_ticket = sends_.finished() < promised_;
  const auto has_news = [&] {
    return !inbox_.empty() || failure_ || (owes_ticket && sends_.finished() >= promised_);
  };
  while (!has_news()) {
    request_notification();
    advance();
    if (has_news()) return;
    watch(deadline);
    advance();
    if (deadline != base::never && base::Clock::now() >= deadline) return;
  }
}

void VerbsConnection::handle(const ibv_wc& completion) {
  if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    if (!symptom_ && !failure_) symptom_ = pair_.check_health().value_or(error_of(completion));
  } else if (completion.status != IBV_WC_SUCCESS) {
    fail(error_of(completion));
  } else if ((completion.opcode & IBV_WC_RECV) == 0) {
    sends_.retire(completion.wr_id);
  } else if (!started_) {
    started_ = true;
    suspect("post an RDMA receive", inbox_.post(1));
  } else if (!inbox_.keep(completion)) {
    fail({Cause::Protocol, "the peer sent a message of an impossible size, or without a credit"});
  }
}

void VerbsConnection::drain() {
  std::array<ibv_wc, completion_batch> batch;
  for (int count = completion_batch; count == completion_batch;) {
    count = pair_.completions().poll(completion_batch, batch.data());
    if (count < 0) return suspect("poll an RDMA completion queue", EIO);
    for (const ibv_wc& completion : std::span(batch).first(static_cast<std::size_t>(count))) {
      handle(completion);
    }
  }
}

void VerbsConnection::advance() {
  drain();
  if (!symptom_ && !failure_ && sends_.has_backlog()) suspect(posting, sends_.flush());
  if (symptom_) {
    // The cause may be in the queue, and so may messages that came before the end.
    drain();
    fail(*symptom_);
    drain();
    symptom_.reset();
  }
}

/// Ends with the operation finished or with a failure.
void VerbsConnection::wait_until_finished(std::uint64_t operation) {
  base::Backoff backoff;
  std::uint32_t retired = sends_.retired_requests();
  for (advance(); sends_.finished() < operation && !failure_; advance()) {
    note_idle();
    if (retired != sends_.retired_requests()) backoff = {};
    retired = sends_.retired_requests();
    if (backoff.keep_spinning(stall_limit)) continue;
    fail({Cause::Disconnected, fmt::format("the peer's device has taken nothing for {}",
                                           base::format_duration(stall_limit))});
  }
}

void VerbsConnection::repost() { check("post RDMA receives", inbox_.repost()); }

void VerbsConnection::note_idle() {
  if (++idle_polls_ % polls_per_clock_reading != 0) return;
  const auto now = coarse_time();
  if (now < next_watch_) return;
  next_watch_ = now + watch_interval;
  const std::uint64_t activity = inbox_.taken() + sends_.finished();
  if (std::exchange(activity_seen_, activity) != activity || failure_) return;
  symptom_ = pair_.check_health();
  if (symptom_) advance();
}

void VerbsConnection::watch(base::Deadline deadline) {
  if (failure_) return;
  symptom_ = pair_.watch(deadline);
  if (symptom_) advance();
}

void VerbsConnection::request_notification() { check("arm a completion queue", pair_.arm()); }

/// The last requests may be unsignalled, so one more goes behind them to tell when they are over.
void VerbsConnection::linger(base::Deadline deadline) {
  bool marked = false;
  for (watch(base::Deadline{}); !failure_ && base::Clock::now() < deadline; watch(deadline)) {
    request_notification();
    advance();
    if (!marked && !failure_ && sends_.has_room_for(1)) {
      SendOperation& mark =
          sends_.add(IBV_WR_RDMA_WRITE, peer_.ring_address + dummy_offset, peer_.ring_key);
      mark.append(pair_.staging().data() + dummy_offset, 1, pair_.staging().keys().lkey);
      mark.signalled = marked = true;
      check(posting, sends_.flush());
    }
    if (sends_.is_idle()) return;
  }
}

void VerbsConnection::suspect(const char* action, int code) {
  if (code == 0 || symptom_ || failure_) return;
  symptom_.emplace(Cause::Disconnected,
                   fmt::format("cannot {}: {}", action, base::errno_text(code)));
}

void VerbsConnection::check(const char* action, int code) {
  if (code == 0) return;
  suspect(action, code);
  advance();
}

void VerbsConnection::fail(const TransportError& error) {
  if (failure_) return;
  failure_ = error;
  quick_limit_ = 0;
  pair_.cut();
}

void VerbsConnection::refuse(const TransportError& error) {
  fail(error);
  drain();
  report();
}

void VerbsConnection::report() {
  reported_ = true;
  throw TransportError(*failure_);
}

}  // namespace rdmalib::verbs
