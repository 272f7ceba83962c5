// How a FabricConnection begins, makes progress, sleeps and ends. sending.cpp has the rest.

#include "rdmalib/transport/fabric/fabric_connection.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <thread>

#include "rdmalib/os/backoff.hpp"

namespace rdmalib::fabric {
namespace {

/// How long either end of a connection that is closing waits for what was sent.
constexpr auto closing_time = std::chrono::milliseconds(250);

/// Looking at the side channel is a system call, which a busy connection never makes.
constexpr unsigned idle_polls_per_look = 4096;

}  // namespace

FabricConnection::FabricConnection(Descriptor socket, SideChannel side, Port port)
    : SocketConnection(std::move(socket)),
      side_(std::move(side)),
      port_(std::move(port)),
      inbox_(port_),
      queue_(port_),
      alarm_(this->socket()),
      inject_size_(port_.terms().inject_size) {
  const Terms& terms = port_.terms();
  set_traits({.needs_local_regions = terms.local_regions,
              .needs_polling = true,
              .inline_size = std::max(terms.inject_size, Stamp::size) - Stamp::size,
              .max_transfer = terms.max_transfer});
}

FabricConnection::~FabricConnection() {
  if (!abandoned_ && !port_.domain().inherited()) {
    try {
      guarded([this] { linger(); });
    } catch (const std::exception&) {
      // The peer then sees a death and not a goodbye.
    }
  }
  port_.close();
  hang_up();
}

void FabricConnection::linger() {
  advance();
  for (Backoff backoff; !queue_.idle() && !ending() && backoff.keep_spinning(closing_time);) {
    advance();
  }
  side_.say_goodbye(sent_);
}

void FabricConnection::meet(Role role, Deadline deadline) {
  try {
    exchange_greetings(role, deadline);
  } catch (const std::exception& error) {
    side_.refuse(error.what());  // A listener keeps no log, so only the peer can report this.
    throw;
  }
}

void FabricConnection::exchange_greetings(Role role, Deadline deadline) {
  require(inbox_.replenish(), "post receives");
  side_.send_address({inbox_.secret(), port_.name()});
  side_.await(deadline, [&] { return side_.peer().address.has_value(); });
  peer_secret_ = side_.peer().address->secret;
  port_.set_peer(side_.peer().address->name);

  const auto advance_until = [&](auto done) {
    for (advance(); !done(); advance()) {
      if (failure_) throw TransportError(TransportError::Cause::Unreachable, failure_->what());
      side_.wait(Deadline{}, deadline);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      side_.exchange();
    }
  };
  if (role == Role::Accepted) advance_until([&] { return inbox_.greeted(); });
  Step greeting{.slot = ring_slots - 1};
  greeting.add(port_.send_slot(greeting.slot), Stamp::size, port_.slots_descriptor());
  Stamp{.secret = peer_secret_}.write(port_.send_slot(greeting.slot));
  queue_.push(greeting);
  if (role == Role::Accepted) {
    advance_until([&] { return side_.peer().ready; });
    port_.hide();
  } else {
    advance_until([&] { return inbox_.greeted(); });
    port_.hide();  // First, since a peer that is ready may kill this process.
    side_.send_ready();
  }
  try_wait_descriptor();
  abandoned_ = false;
}

/// Reading the queue is also what moves a provider with manual progress. True if it had anything.
bool FabricConnection::reap() {
  std::array<fi_cq_msg_entry, 16> entries;
  const auto count = fi_cq_read(port_.completions(), entries.data(), entries.size());
  if (count == -FI_EAGAIN || count == 0) return false;
  if (count < 0) [[unlikely]] {
    if (count != -FI_EAVAIL) {
      note_failure(count, "the completion queue");
      return false;
    }
    return take_error();
  }
  alarm_.stir();
  for (const auto& entry : std::span(entries).first(static_cast<std::size_t>(count))) {
    const auto* context = static_cast<const Context*>(entry.op_context);
    if (context == nullptr) continue;  // Some providers report an injected message too.
    if (context->is_receive) {
      inbox_.arrive(context->index, entry.len);
    } else {
      queue_.complete(context->index);
    }
  }
  return true;
}

bool FabricConnection::take_error() {
  fi_cq_err_entry error{};
  if (fi_cq_readerr(port_.completions(), &error, 0) != 1) return false;
  const auto* context = static_cast<const Context*>(error.op_context);
  if (std::abs(error.err) == FI_ETRUNC && context != nullptr && context->is_receive) {
    inbox_.discard(context->index);
  } else {
    note_failure(error.err, "a transfer");
  }
  return true;
}

void FabricConnection::note_failure(std::ptrdiff_t code, std::string_view what) {
  alarm_.stir();
  if (failure_) return;
  const auto number = std::abs(code);
  const bool denied = number == FI_EACCES || number == FI_ENOKEY || number == FI_EKEYREJECTED;
  failure_.emplace(
      denied ? TransportError::Cause::AccessDenied : TransportError::Cause::Disconnected,
      fmt::format("{} failed on the fabric{}: {}", what,
                  denied ? "" : ", perhaps since the peer has closed or died", error_text(code)));
}

/// Returns whether the provider had anything to report.
bool FabricConnection::advance() {
  const bool reaped = reap();
  if (inbox_.has_free_slots() && (!reaped || inbox_.runs_low())) {
    if (const auto result = inbox_.replenish()) note_failure(result, "posting a receive");
  }
  if (queue_.has_waiting() && !ending()) {
    const auto result = queue_.flush();
    if (result != 0 && result != -FI_EAGAIN) note_failure(result, "a transfer");
  }
  idle_polls_ = reaped ? 0 : idle_polls_ + 1;
  const bool held_back = inbox_.has_next() && !has_message();
  if (held_back || side_.output_pending() || idle_polls_ == idle_polls_per_look) [[unlikely]] {
    idle_polls_ = 0;
    announce_ended_regions();
    side_.exchange();
    if (held_back && has_message()) alarm_.stir();
  }
  return reaped;
}

/// The end comes after every message that has arrived, and briefly waits for those that were sent.
void FabricConnection::throw_unless_messages_remain() {
  side_.exchange();
  while (!has_message() && advance()) {
  }
  if (has_message()) return;
  if (side_.peer().messages_before_goodbye > inbox_.taken()) {
    last_call_ = std::min(last_call_, after(closing_time));
    if (Clock::now() < last_call_) return;
  }
  if (side_.closed()) throw_disconnected();
  throw TransportError(*failure_);
}

MutableBytes FabricConnection::poll() {
  return guarded([this] {
    if (has_message() && !queue_.idle()) advance();
    // A message may lie behind any number of other completions.
    while (!has_message() && advance()) {
    }
    throw_if_ended();
    return has_message() ? inbox_.take() : MutableBytes{};
  });
}

bool FabricConnection::completed(Ticket ticket) {
  return guarded([&] {
    advance();
    if (queue_.completed(ticket)) return true;
    if (!ending()) return false;
    // Unlike poll, this does not wait for messages to be taken: the caller might never do so.
    while (advance()) {
    }
    if (queue_.completed(ticket)) return true;
    if (side_.closed()) throw_disconnected();
    throw TransportError(*failure_);
  });
}

/// Some providers have a descriptor that stays readable once anything has completed, as net's does
/// in libfabric 1.17. To sleep on that would be to spin.
void FabricConnection::try_wait_descriptor() {
  const int descriptor = port_.wait_descriptor();
  for (int turn = 0; descriptor >= 0 && turn < 16 && !provider_wakes_; ++turn) {
    provider_wakes_ = !advance() && port_.may_wait() && !wait_for(descriptor, POLLIN, Deadline{});
  }
  if (provider_wakes_) alarm_.add(descriptor);
}

void FabricConnection::get_ready_to_sleep() {
  announce_ended_regions();
  side_.exchange();
  alarm_.disarm();
  bool settled = false;
  for (int turn = 0; turn < 4 && !settled; ++turn) {
    settled = !advance() && (!provider_wakes_ || port_.may_wait());
  }
  alarm_.arm(side_.output_pending());
  if (!settled || ending()) {
    alarm_.stir();
  } else if (!provider_wakes_ || !queue_.idle()) {
    // No provider says when it has room again, and some retransmit only when they are polled.
    alarm_.nap();
  }
}

void FabricConnection::arm() {
  guarded([this] { get_ready_to_sleep(); });
}

void FabricConnection::sleep(Deadline deadline) {
  guarded([&] {
    while (!has_message()) {
      get_ready_to_sleep();
      if (has_message() || ending()) return;
      if (!wait_for(alarm_.descriptor(), POLLIN, deadline) || Clock::now() >= deadline) return;
      alarm_.disarm();
      advance();
    }
  });
}

}  // namespace rdmalib::fabric
