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
  } else {
    advance_until([&] { return inbox_.greeted(); });
    side_.send_ready();
  }
  port_.hide();
  try_wait_descriptor();
  abandoned_ = false;
}

// --- Sending.

inline Stamp FabricConnection::next_stamp() {
  if (port_.bindings().has_ended()) [[unlikely]] {
    announce_ended_regions();
  }
  return {peer_secret_, side_.records(), static_cast<std::uint8_t>(sent_)};
}

/// The step for the next message, with its first `size` bytes in a send slot behind the stamp.
Step FabricConnection::begin_message(std::size_t size) {
  Step step{.slot = static_cast<std::uint8_t>(sent_ % ring_slots)};
  // The peer has had the slot's last message, so its completion is on the way.
  for (Backoff backoff; queue_.slot_in_use(step.slot);
       backoff.keep_spinning(Clock::duration::max())) {
    advance();
    if (failure_) throw TransportError(*failure_);
    if (side_.closed() && queue_.slot_in_use(step.slot)) throw_disconnected();
  }
  std::byte* slot = port_.send_slot(step.slot);
  next_stamp().write(slot);
  step.add(slot, Stamp::size + size, port_.slots_descriptor());
  return step;
}

/// False if the message has to take its turn in the queue.
inline bool FabricConnection::inject(const std::byte* packet, std::size_t size) {
  if (size > inject_size_ || !queue_.clear_for_message()) return false;
  const auto result = fi_inject(port_.endpoint(), packet, size, port_.peer());
  if (result == -FI_EAGAIN) return false;
  if (result != 0) note_failure(result, "a message");
  ++sent_;
  return true;
}

void FabricConnection::send_packed(std::span<const Piece> message, std::size_t size) {
  const Step step = begin_message(size);
  std::byte* slot = port_.send_slot(step.slot);
  gather(slot + Stamp::size, message);
  if (inject(slot, step.remote.len)) return;
  ++sent_;
  queue_.push(step);
  submit();
}

void FabricConnection::send(const Head& head, Bytes body) {
  guarded([&] {
    check_message_size(head_size + body.size());
    throw_if_ended();
    // A small call needs no slot, and this memory is already in the cache.
    alignas(64) std::array<std::byte, 128> packet;
    const std::size_t size = Stamp::size + head_size + body.size();
    if (size <= packet.size()) {
      next_stamp().write(packet.data());
      std::memcpy(&packet[Stamp::size], head.data(), head_size);
      copy_bytes(&packet[Stamp::size + head_size], body.data(), body.size());
      if (inject(packet.data(), size)) return;
    }
    const std::array message{Piece{const_cast<std::byte*>(head.data()), head_size},
                             Piece{const_cast<std::byte*>(body.data()), body.size()}};
    send_packed(message, head_size + body.size());
  });
}

Ticket FabricConnection::send(std::span<const Piece> message) {
  return guarded([&] {
    const std::size_t size = checked_size(message, Access::LocalRead);
    check_message_size(size);
    throw_if_ended();
    if (size > traits().inline_size) {
      if (const auto ticket = send_in_place(message)) return *ticket;
    }
    send_packed(message, size);
    return Ticket{};
  });
}

/// Nothing if the provider cannot take the message in that many pieces.
std::optional<Ticket> FabricConnection::send_in_place(std::span<const Piece> message) {
  const auto first = std::ranges::find_if(message, &Piece::region);
  const std::span leading(message.begin(), first);
  const std::span rest(first, message.end());
  if (rest.empty() || rest.size() >= port_.terms().vectors) return std::nullopt;

  std::size_t copied = checked_size(leading, Access::LocalRead);
  Step step = begin_message(copied);
  std::byte* slot = port_.send_slot(step.slot) + Stamp::size;
  gather(slot, leading);
  for (const Piece& piece : rest) {
    if (piece.size == 0) continue;
    if (piece.region != nullptr) {
      const bool described = port_.terms().local_regions;
      step.add(piece.data, piece.size,
               described ? port_.bindings().descriptor(*piece.region) : nullptr);
    } else {
      copy_bytes(slot + copied, piece.data, piece.size);
      step.add(slot + copied, piece.size, port_.slots_descriptor());
      copied += piece.size;
    }
  }
  ++sent_;
  const Ticket ticket = queue_.push(step);
  submit();
  return ticket;
}

/// Queues a write or a read as steps that the provider can take.
void FabricConnection::transfer(Step::Kind kind, std::span<const Piece> pieces, std::size_t size,
                                RemoteAddress at) {
  throw_if_ended();
  if (size == 0) return;
  const Terms& terms = port_.terms();
  const RemoteAddress start = side_.peer().translate(
      at, size, kind == Step::Kind::Write ? Access::RemoteWrite : Access::RemoteRead);
  std::array<void*, max_pieces> descriptors{};
  for (std::size_t i = 0; terms.local_regions && i < pieces.size(); ++i) {
    if (pieces[i].size == 0) continue;
    if (pieces[i].region == nullptr) {
      throw std::invalid_argument("this provider needs every local piece to be registered");
    }
    descriptors[i] = port_.bindings().descriptor(*pieces[i].region);
  }

  Step step{.kind = kind, .remote = {start.address, 0, start.key}};
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    for (std::size_t done = 0; done < pieces[i].size;) {
      if (step.count == terms.vectors || step.remote.len == terms.max_transfer) {
        queue_.push(step);
        step.count = 0;
        step.remote.addr += std::exchange(step.remote.len, 0);
      }
      const std::size_t part =
          std::min(pieces[i].size - done, terms.max_transfer - step.remote.len);
      step.add(pieces[i].data + done, part, descriptors[i]);
      done += part;
    }
  }
  queue_.push(step);
  submit();
}

Ticket FabricConnection::write(std::span<const Piece> from, RemoteAddress to, const Head* notice) {
  return guarded([&] {
    transfer(Step::Kind::Write, from, checked_size(from, Access::LocalRead), to);
    if (notice != nullptr) {
      send_packed(std::array{Piece{const_cast<std::byte*>(notice->data()), head_size}}, head_size);
    }
    return queue_.last_ticket();
  });
}

Ticket FabricConnection::read(std::span<const Piece> into, RemoteAddress from) {
  return guarded([&] {
    transfer(Step::Kind::Read, into, checked_size(into, Access::LocalWrite), from);
    return queue_.last_ticket();
  });
}

/// Asking a provider for atomics can cost it the order of its writes, and calls use none.
Ticket FabricConnection::refuse_atomics() {
  return guarded([]() -> Ticket {
    throw TransportError(TransportError::Cause::Unavailable, "the fabric transport has no atomics");
  });
}

Ticket FabricConnection::fetch_add(const Piece& /*before*/, RemoteAddress /*word*/,
                                   std::uint64_t /*amount*/) {
  return refuse_atomics();
}

Ticket FabricConnection::compare_swap(const Piece& /*before*/, RemoteAddress /*word*/,
                                      std::uint64_t /*expected*/, std::uint64_t /*desired*/) {
  return refuse_atomics();
}

/// Posts what was just queued, without counting on a later poll if the provider can help it.
void FabricConnection::submit() {
  auto result = queue_.flush();
  while ((result == 0 || result == -FI_EAGAIN) && queue_.has_waiting()) {
    const bool reaped = reap();
    result = queue_.flush();
    if (!reaped) break;
  }
  if (result != 0 && result != -FI_EAGAIN) note_failure(result, "a transfer");
  // Whoever is asleep must come back for it, and may have set no timer.
  if (queue_.has_waiting()) alarm_.stir();
}

RemoteAddress FabricConnection::expose(const Region& region) {
  return guarded([&] {
    std::optional<Offer> offer;
    const RemoteAddress start = port_.bindings().expose(region, offer);
    if (offer) {
      side_.offer(*offer);
      if (side_.output_pending()) alarm_.stir();
    }
    return start;
  });
}

void FabricConnection::announce_ended_regions() {
  if (!port_.bindings().has_ended()) return;
  for (const std::uint64_t key : port_.bindings().take_ended()) side_.withdraw(key);
  if (side_.output_pending()) alarm_.stir();
}

// --- Making progress.

/// Reading the queue is also what moves a provider with manual progress. True if it had anything.
inline bool FabricConnection::reap() {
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
inline bool FabricConnection::advance() {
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
    if (!has_message() || !queue_.idle()) advance();
    throw_if_ended();
    return has_message() ? inbox_.take() : MutableBytes{};
  });
}

bool FabricConnection::completed(Ticket ticket) {
  return guarded([&] {
    advance();
    if (queue_.completed(ticket)) return true;
    // Messages that wait would hold the error back for ever from a caller that does not take them.
    if (!ending()) return false;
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
