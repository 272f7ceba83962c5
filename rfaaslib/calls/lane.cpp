#include "rfaaslib/calls/lane.hpp"

#include "base/os/backoff.hpp"
#include "rfaaslib/calls/call_errors.hpp"

namespace rfaas::detail {

using base::Bytes;
using base::MutableBytes;
using rdmalib::Piece;
using rdmalib::RemoteAddress;
using wire::Source;

/// A request's body, as it is put together.
class Lane::Body {  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read.
 public:
  std::byte* extend(std::size_t size) { return &bytes_[std::exchange(size_, size_ + size)]; }
  void add(Bytes more) { base::copy_bytes(extend(more.size()), more.data(), more.size()); }
  void add_header(wire::ArgumentHeader header) { base::store(extend(8), header.word()); }
  void add_address(RemoteAddress address) {
    wire::write_address(extend(wire::address_size), address);
  }
  MutableBytes bytes() { return {bytes_.data(), size_}; }

 private:
  std::array<std::byte, rdmalib::max_body_size + 1> bytes_;
  std::size_t size_ = 0;
};

[[gnu::noinline]] bool Lane::acquire_slowly() {
  while (!hand_over(Holder::Nobody, Holder::Dispatcher)) {
    if (hand_over(Holder::DirectCall, Holder::DirectCallAskedToLeave) || is_asked_for()) {
      return false;
    }
  }
  return true;
}

void Lane::open(std::unique_ptr<rdmalib::Connection> connection) {
  connection_ = std::move(connection);
  batches_ = connection_->traits().batches;
  sent_ = answered_ = barrier_ = link_request_ = 0;
  link_answer_.reset();
  unflushed_ = 0;
  input_buffer_ = {};
  last_input_ = last_output_ = {};
}

void Lane::forget_all() {
  barrier_ = 0;
  for (; sent_ > answered_; --sent_) {
    Call* call = calls_[sent_ % rdmalib::ring_slots];
    if (call != nullptr && call->payload.large() != nullptr) take_back(call->payload);
  }
}

// --- Requests.

/// The address of a block in registered memory. A segment is noted for later direct calls.
RemoteAddress Lane::lend(const rdmalib::Area& area, Bytes block, SharedSegment& note) {
  const RemoteAddress start = connection_->expose(**area.known_region_in(connection_->domain()));
  const Bytes whole = area.memory().bytes;
  if (connection_->traits().shares_memory) {
    note = {whole, start, rdmalib::areas_unlisted.load(std::memory_order_relaxed)};
  }
  return {start.address + static_cast<std::uint64_t>(block.data() - whole.data()), start.key};
}

void Lane::list_output(Payload& payload, wire::Request& head, Body& list) {
  Payload::Large& large = *payload.large();
  large.output_is_lent = Payload::is_lendable(large.output, connection_->domain());
  if (!large.output_is_lent) return;
  payload.for_each_output_block([&](Bytes block) {
    const RemoteAddress start = lend(*large.output.areas[head.output_ranges], block, last_output_);
    if (head.output_ranges++ == 0) {
      head.output = start;
    } else {
      list.add_header({Source::Range, block.size()});
      list.add_address(start);
    }
    return true;
  });
}

[[gnu::noinline]] void Lane::send_large(Call& call) {
  Payload& payload = call.payload;
  const Payload::Large& large = *payload.large();
  const rdmalib::Domain& domain = connection_->domain();
  const rdmalib::Traits& traits = connection_->traits();
  staged_ += payload.staged_bytes();

  wire::Request head = request(call.settings.operation, sent_, *call.callee, payload.input.size(),
                               payload.output.size());
  Body list;
  list_output(payload, head, list);

  // A busy worker may leave bytes with the transport, which would keep the call from being
  // withdrawn, and its input buffer is in use.
  const bool alone = in_flight() == 1;
  const bool fits = payload.input_fits_slot(domain);
  const bool registered = Payload::is_lendable(large.input, domain);
  if (!fits && alone && input_buffer_.address != 0 && head.output_ranges <= 1 &&
      payload.input.size() <= wire::input_buffer_size) {
    write_input(payload, head);
  } else if (!fits || (traits.shares_memory && registered && large.input_is_readable)) {
    // A slot is the quicker way over a network, and no copy at all the quicker one on this host.
    send_ranges(payload, head, list.bytes());
  } else if (registered && traits.needs_local_regions && (alone || !traits.needs_polling)) {
    send_borrowed(payload, head, list.bytes());
  } else if (payload.input.contiguous() && head.output_ranges <= 1) {
    connection_->send(head.head(), payload.input.bytes());
  } else {
    Body body;
    payload.input.pack(body.extend(payload.input.size()));
    body.add(list.bytes());
    connection_->send(head.head(), body.bytes());
  }
}

/// The worker reads the input, or maps it.
void Lane::send_ranges(Payload& payload, wire::Request head, Bytes output_list) {
  Body body;
  std::size_t count = 0;
  payload.input.for_each_block([&](Bytes block) {
    if (count == 0) {
      head.first_argument = {Source::Range, block.size()};
    } else {
      body.add_header({Source::Range, block.size()});
    }
    body.add_address(lend(*payload.large()->input.areas[count++], block, last_input_));
    return true;
  });
  head.more_arguments = static_cast<std::uint8_t>(count - 1);
  body.add(output_list);
  connection_->send(head.head(), body.bytes());
}

namespace {

/// Returns the end of the pieces.
Piece* list_pieces(const Payload& payload, const rdmalib::Domain& domain, Piece* next) {
  auto area = payload.large()->input.areas.begin();
  payload.input.for_each_block([&](MutableBytes block) {
    *next++ = {block.data(), block.size(), *(*area++)->known_region_in(domain)};
    return true;
  });
  return next;
}

}  // namespace

/// The input goes straight into the worker's buffer, with the request behind it.
void Lane::write_input(Payload& payload, wire::Request head) {
  std::array<Piece, wire::max_ranges> pieces;
  const Piece* end = list_pieces(payload, connection_->domain(), pieces.data());
  head.first_argument.source = Source::Written;
  const rdmalib::Head notice = head.head();
  payload.large()->ticket = connection_->write({pieces.cbegin(), end}, input_buffer_, &notice);
}

/// The device reads the input where it lies, as part of the request.
void Lane::send_borrowed(Payload& payload, const wire::Request& head, MutableBytes output_list) {
  Payload::Large& large = *payload.large();
  rdmalib::Head bytes = head.head();
  std::array<Piece, wire::max_ranges + 2> pieces{{{bytes.data(), bytes.size()}}};
  Piece* end = list_pieces(payload, connection_->domain(), &pieces[1]);

  large.header_is_claimed =
      end == &pieces[2] && large.input.areas.front()->claim_header(pieces[1].data, bytes.size());
  if (large.header_is_claimed) {
    pieces[1].data -= bytes.size();
    pieces[1].size += bytes.size();
    std::memcpy(pieces[1].data, bytes.data(), bytes.size());
  }
  if (!output_list.empty()) *end++ = {output_list.data(), output_list.size()};
  large.ticket = connection_->send({&pieces[large.header_is_claimed ? 1 : 0], end});
}

std::optional<RemoteAddress> Lane::SharedSegment::find(Bytes block) const {
  const std::uintptr_t offset = base::address_of(block.data()) - base::address_of(bytes.data());
  if (!base::fits(offset, block.size(), bytes.size()) ||
      areas_unlisted != rdmalib::areas_unlisted.load(std::memory_order_relaxed)) {
    return std::nullopt;
  }
  return RemoteAddress{start.address + offset, start.key};
}

bool Lane::send_direct_in_place(wire::Operation operation, const Callee& callee, Bytes input,
                                Bytes output) {
  wire::Request head = request(operation, sent_ + 1, callee, input.size(), output.size());
  if (output.size() > wire::copy_limit) {
    const auto start = last_output_.find(output);
    if (!start) return false;
    head.output = *start;
    head.output_ranges = 1;
  }
  std::array<std::byte, wire::address_size> address;  // NOLINT(*-member-init)
  if (input.size() > wire::copy_limit) {
    const auto start = last_input_.find(input);
    if (!start || overlap(input, output)) return false;
    head.first_argument.source = Source::Range;
    wire::write_address(address.data(), *start);
    input = address;
  }
  connection_->send(head.head(), input);
  return true;
}

void Lane::adopt(Call& call) {
  track(call);
  if (Payload::Large* large = call.payload.large()) {
    staged_ += call.payload.staged_bytes();
    large->output_is_lent = call.payload.output.size() > wire::copy_limit;
  }
}

void Lane::send_without_call(wire::Operation operation, Bytes input) {
  calls_[++sent_ % rdmalib::ring_slots] = nullptr;
  unflushed_ = 0;
  const wire::Request request{.operation = operation,
                              .number = static_cast<std::uint8_t>(sent_),
                              .first_argument = {Source::Inline, input.size()}};
  connection_->send(request.head(), input);
}

void Lane::send_migrate(std::span<const wire::Cpu> cpus) {
  send_without_call(wire::Operation::Migrate, std::as_bytes(cpus));
}

void Lane::send_open_link(Bytes order) {
  link_request_ = sent_ + 1;
  send_without_call(wire::Operation::OpenLink, order);
}

void Lane::send_drop(const Callee& callee) {
  calls_[++sent_ % rdmalib::ring_slots] = nullptr;
  send_small(wire::Operation::Fetch, sent_, callee, {}, 0);
}

void Lane::send_goodbye() {
  connection_->send(wire::Request{.operation = wire::Operation::Goodbye}.head(), {});
  for (base::Backoff backoff;
       connection_->has_unsent() && backoff.keep_spinning(std::chrono::milliseconds(100));) {
    connection_->completed({});
  }
}

bool Lane::forget(Call& call) {
  if (const Payload::Large* large = call.payload.large()) {
    if (large->ticket != rdmalib::Ticket{} && !connection_->completed(large->ticket)) return false;
    take_back(call.payload);
  }
  calls_[call.state.number % rdmalib::ring_slots] = nullptr;
  return true;
}

/// Undoes `send_large`, so that the call could be sent again.
void Lane::take_back(Payload& payload) {
  Payload::Large& large = *payload.large();
  if (std::exchange(large.header_is_claimed, false)) {
    large.input.areas.front()->release_header(payload.input.bytes().data());
  }
  large.ticket = {};
  large.output_is_lent = false;
  staged_ -= payload.staged_bytes();
}

// --- Replies.

[[gnu::noinline]] Lane::Outcome Lane::accept_any(Bytes message) {
  const wire::Reply reply = wire::Reply::read(message.data());
  if (!answers_oldest(reply)) {
    throw rdmalib::TransportError(rdmalib::TransportError::Cause::Protocol,
                                  "a worker answered the wrong call");
  }
  input_buffer_ = reply.input_buffer;
  cpu_ = reply.cpu;
  Call* call = calls_[(answered_ + 1) % rdmalib::ring_slots];
  if (call == nullptr) {
    if (++answered_ == link_request_) {
      link_answer_.emplace(message.begin() + rdmalib::head_size, message.end());
    }
    return {};
  }

  Payload& payload = call->payload;
  Payload::Large* large = payload.large();
  // A reply proves that its request arrived, so the acknowledgement is on the way.
  for (base::Backoff backoff; large != nullptr && large->ticket != rdmalib::Ticket{} &&
                              !connection_->completed(large->ticket);) {
    backoff.keep_spinning(base::Clock::duration::max());
  }

  const Bytes body = message.subspan(rdmalib::head_size);
  if (has_result(reply, message, payload.output.size())) {
    payload.output.unpack(body);
    call->callee->set_brief(reply.brief);
  } else if (large != nullptr && large->output_is_lent &&
             has_placed_result(reply, payload.output.size())) {
    large->placed = true;
    call->callee->set_brief(reply.brief);
  } else if (reply.status == wire::Status::Kept &&
             call->settings.operation == wire::Operation::TypedCall &&
             reply.size > payload.output.size() && reply.size <= wire::max_size) {
    barrier_ = sent_ + 1;
    kept_for_ = call;
  } else if (reply.status != wire::Status::Withdrawn) {
    call->fail(reply_error(*call, reply, body));
  }
  call->state.result_size = reply.size;
  if (large != nullptr) take_back(payload);
  ++answered_;
  return {call, reply.status == wire::Status::Withdrawn};
}

}  // namespace rfaas::detail
