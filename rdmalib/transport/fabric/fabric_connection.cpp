// How a FabricConnection begins, makes progress, sleeps and ends. sending.cpp has the rest.

#include "rdmalib/transport/fabric/fabric_connection.hpp"

#include <poll.h>

#include <thread>

#include "base/os/backoff.hpp"

namespace rdmalib::fabric {
namespace {

/// How long either end of a connection that is closing waits for what was sent.
constexpr auto closing_time = std::chrono::milliseconds(250);

/// The same wait, where giving up would end other connections too.
constexpr auto shared_closing_time = std::chrono::seconds(2);

/// Looking at the side channel is a system call, which a busy connection never makes.
constexpr unsigned idle_polls_per_look = 4096;

}  // namespace

FabricConnection::FabricConnection(base::Descriptor socket, SideChannel side,
                                   const PortAttachment& place)
    : SocketConnection(std::move(socket)),
      side_(std::move(side)),
      port_owner_(place.port),
      port_(*place.port),
      attachment_(*place.attachment),
      queue_(port_, attachment_),
      alarm_(this->socket()),
      inject_size_(port_.capabilities().inject_size) {
  const Capabilities& capabilities = port_.capabilities();
  set_traits({.needs_local_regions = capabilities.local_regions,
              .needs_polling = true,
              .inline_size = std::max(capabilities.inject_size, Stamp::size) - Stamp::size,
              .max_transfer = capabilities.max_transfer});
  const Port::Turn turn(port_);
  attachment_.user = this;
  if (!port_.is_open())
    failure_.emplace(TransportError::Cause::Unreachable, "its endpoint has closed");
}

FabricConnection::~FabricConnection() {
  if (port_.domain().inherited()) return;
  if (!abandoned_) {
    try {
      in_turn([this] { linger(); });
    } catch (const std::exception&) {
      // The peer then sees a death and not a goodbye.
    }
  }
  leave_port();
  hang_up();
}

void FabricConnection::linger() {
  advance();
  for (base::Backoff backoff; !queue_.idle() && !ending() && backoff.keep_spinning(closing_time);) {
    advance();
  }
  side_.say_goodbye(sent_);
}

/// The others keep a shared port only if nothing of this connection's can be left in it.
void FabricConnection::leave_port() {
  const Port::Turn turn(port_);
  const bool may_stay = port_.is_shared() && !abandoned_;
  for (base::Backoff backoff; may_stay && queue_.has_posted() && !failure_ &&
                              backoff.keep_spinning(shared_closing_time);) {
    port_.replenish(!port_.reap());
  }
  attachment_.user = nullptr;
  if (may_stay && !queue_.has_posted()) {
    attachment_.bindings->release();
  } else {
    port_.close();
  }
}

void FabricConnection::handshake(Role role, base::Deadline deadline) {
  try {
    exchange_greetings(role, deadline);
  } catch (const std::exception& error) {
    side_.refuse(error.what());  // A listener keeps no log, so only the peer can report this.
    throw;
  }
}

void FabricConnection::exchange_greetings(Role role, base::Deadline deadline) {
  const auto alone = [this](auto step) {
    const Port::Turn turn(port_);
    if (failure_) throw TransportError(TransportError::Cause::Unreachable, failure_->what());
    return step();
  };
  alone([&] {
    port_.replenish(true);
    side_.send_address({attachment_.secret, port_.name()});
  });
  side_.await(deadline, [&] { return side_.peer().address.has_value(); });
  peer_secret_ = side_.peer().address->secret;
  alone([&] { attachment_.peer = port_.add_peer(side_.peer().address->name); });

  const auto advance_until = [&](auto done) {
    while (!alone([&] { return advance(), done(); })) {
      side_.wait(base::Deadline{}, deadline);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      side_.exchange();
    }
  };
  if (role == Role::Accepted) advance_until([&] { return inbox_.greeted(); });
  Step greeting{.slot = ring_slots - 1};
  greeting.add(send_slot(greeting.slot), Stamp::size, port_.slots_descriptor());
  Stamp{.secret = peer_secret_}.write(send_slot(greeting.slot));
  alone([&] { queue_.push(greeting); });
  advance_until([&] { return role == Role::Accepted ? side_.peer().ready : inbox_.greeted(); });

  const Port::Turn turn(port_);
  port_.hide();  // First, since a peer that is ready may kill this process.
  if (role == Role::Dialled) side_.send_ready();
  try_wait_descriptor();
  abandoned_ = false;
}

void FabricConnection::on_message(const Stamp& stamp, base::Bytes message) {
  alarm_.note_activity();
  try {
    inbox_.arrive(stamp, message);
  } catch (const TransportError& error) {
    on_failure(error);
  }
}

void FabricConnection::on_completion(std::uint32_t request) {
  alarm_.note_activity();
  queue_.complete(request);
}

void FabricConnection::on_failure(const TransportError& error) {
  alarm_.note_activity();
  if (!failure_) failure_ = error;
}

/// Returns whether the provider had anything to report.
bool FabricConnection::advance() {
  const bool reaped = port_.reap();
  port_.replenish(!reaped);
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
    if (held_back && has_message()) alarm_.note_activity();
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
    last_call_ = std::min(last_call_, base::after(closing_time));
    if (base::Clock::now() < last_call_) return;
  }
  if (side_.closed()) throw_disconnected();
  throw TransportError(*failure_);
}

base::MutableBytes FabricConnection::poll() {
  return in_turn([this] {
    if (has_message() && !queue_.idle()) advance();
    // A message may lie behind any number of other completions.
    while (!has_message() && advance()) {
    }
    throw_if_ended();
    return has_message() ? inbox_.take() : base::MutableBytes{};
  });
}

bool FabricConnection::completed(Ticket ticket) {
  return in_turn([&] {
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
    provider_wakes_ =
        !advance() && port_.may_wait() && !base::wait_for(descriptor, POLLIN, base::Deadline{});
  }
  if (provider_wakes_) alarm_.add(descriptor);
}

void FabricConnection::get_ready_to_sleep() {
  announce_ended_regions();
  side_.exchange();
  alarm_.disarm();
  bool idle = false;
  for (int turn = 0; turn < 4 && !idle; ++turn) {
    idle = !advance() && (!provider_wakes_ || port_.may_wait());
  }
  alarm_.arm(side_.output_pending());
  if (!idle || ending()) {
    alarm_.note_activity();
  } else if (!provider_wakes_ || !queue_.idle()) {
    // No provider says when it has room again, and some retransmit only when they are polled.
    alarm_.nap();
  }
}

void FabricConnection::arm() {
  in_turn([this] { get_ready_to_sleep(); });
}

void FabricConnection::sleep(base::Deadline deadline) {
  const auto has_news = [this] {
    alarm_.disarm();
    if (!has_message()) advance();
    if (!has_message()) get_ready_to_sleep();
    return has_message() || ending();
  };
  while (!in_turn(has_news) && base::wait_for(alarm_.descriptor(), POLLIN, deadline) &&
         base::Clock::now() < deadline) {
  }
}

}  // namespace rdmalib::fabric
