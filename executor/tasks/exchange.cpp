#include "executor/tasks/exchange.hpp"

#include <algorithm>

namespace rfaas::executor {

using link::Value;
using link::ValueLink;
using wire::RecordKind;

Exchange::Exchange(TaskContext& context, std::uint32_t place)
    : context_(context),
      place_(place),
      mailbox_(context.mailboxes.at(place)),
      client_(std::make_shared<ValueLink>(wire::client_link, static_cast<Owner&>(*this), epoch_)),
      maker_(context.order, mailbox_) {}

Exchange::~Exchange() {
  mailbox_.disarm();
  retire(client_, false);
  for (const Peer* peer : polled_) retire(peer->link, false);
}

// --- Values.

void Exchange::send(wire::ValueId id, const Value& value, wire::LinkId link) {
  // A mapping belongs to one link of one worker, so others get a copy.
  if (value.is_mapped()) [[unlikely]] {
    Value copy;
    try {
      copy = Value(context_.store.allocate(value.size(), false), value.size());
      std::memcpy(copy.block()->bytes().data(), value.bytes().data(), value.size());
    } catch (const std::bad_alloc& error) {
      copy = Value(wire::TaskFailure{.code = ErrorCode::OutOfMemory, .message = error.what()});
    }
    send(id, copy, link);
    return;
  }
  ValueLink* to = client_.get();
  if (link != wire::client_link) {
    const auto found = peers_.find(link);
    if (found == peers_.end()) return;  // It has been closed, and a reset follows.
    const Peer& peer = found->second;
    if (!peer.link) {
      context_.mailboxes[peer.place].post(Mailbox::SharedValue{id, epoch_, cpu_, place_, value});
      return;
    }
    to = peer.link.get();
  }
  to->add_value(id, value);
  if (unflushed_.empty() || unflushed_.back() != to) unflushed_.push_back(to);
}

void Exchange::store(wire::ValueId id, const Value& value) {
  table_.store(id, value, epoch_, [&](wire::LinkId link) { send(id, value, link); });
}

void Exchange::end_moves() {
  for (StartedTask move; table_.has_ready_move();) {
    table_.start_move(move);
    const Value result = move.failed_input != nullptr ? *move.failed_input : Value();
    client_->add(wire::ReportRecord{move.id, result.size(), -1}, result.bytes(),
                 result.is_failure());
    store(move.id, result);
  }
  unflushed_.push_back(client_.get());
}

void Exchange::flush() {
  if (table_.has_ready_move()) [[unlikely]] {
    end_moves();
  }
  for (ValueLink* link : unflushed_) {
    link->flush(cpu_);
    if (link == client_.get()) unreported_ = 0;
  }
  unflushed_.clear();
}

void Exchange::finish(const Value& result, wire::ReportRecord report) {
  const wire::ValueId id = report.id = std::exchange(running_, 0);
  report.size = result.size();
  const bool goes_along = result.is_failure() || result.size() <= wire::tiny_value;
  client_->add(report, goes_along ? result.bytes() : base::Bytes(), result.is_failure());
  ++unreported_;
  // It belongs to the epoch of its start, so that a reset can still find it unneeded.
  table_.store(id, result, running_since_, [&](wire::LinkId link) { send(id, result, link); });
  flush();
}

void Exchange::flush_reports() {
  client_->flush();
  unreported_ = 0;
  has_new_tasks_ = false;
}

/// A value is freed only when the client has heard that its consumers have ended. So before giving
/// up, this makes sure that the client has caught up, and that nothing is being freed any more.
std::shared_ptr<link::Block> Exchange::find_room(std::size_t size, bool is_result) {
  try {
    auto block = context_.store.allocate(size, is_result);
    shortage_.reset();
    return block;
  } catch (const std::bad_alloc&) {
    const std::uint64_t held = context_.store.held();
    if (held == 0 || !client_->is_open() ||
        (shortage_ && shortage_->answered && held >= shortage_->held &&
         base::Clock::now() >= shortage_->until)) {
      shortage_.reset();
      throw;
    }
    if (!shortage_ || (shortage_->answered && held < shortage_->held)) {
      shortage_ = {.held = held};
      client_->add(wire::SyncRecord{++syncs_});
      unflushed_.push_back(client_.get());
    }
    return nullptr;
  }
}

/// Inputs are fetched ahead of their turn only while that leaves room for results.
std::shared_ptr<link::Block> Exchange::allocate(std::size_t size, Urgency urgency) {
  if (urgency == Urgency::Now) return context_.store.allocate(size, false);
  const bool is_ahead = urgency == Urgency::Later || running_ != 0 || table_.has_ready();
  return is_ahead && context_.store.is_tight(size) ? nullptr : find_room(size, false);
}

// --- The client's records.

void Exchange::on_record(ValueLink& link, const link::Record& record) {
  if (&link != client_.get()) throw Error(ErrorCode::ProtocolError, "a worker has sent an order");
  base::Bytes body = record.body;
  const bool flag = record.header.flag != 0;
  if (record.header.kind == RecordKind::Task) {
    const auto task = wire::take<wire::TaskRecord>(body);
    table_.add(task, flag, body);
    has_new_tasks_ = true;
  } else if (record.header.kind == RecordKind::Send) {
    const auto order = wire::take<wire::SendRecord>(body);
    const auto to = static_cast<wire::LinkId>(order.link);
    if (const Value* value = table_.find_or_await(order.id, to)) send(order.id, *value, to);
  } else if (record.header.kind == RecordKind::Free) {
    table_.free(wire::take<wire::FreeRecord>(body).id, flag ? std::optional(epoch_) : std::nullopt);
  } else {
    on_rare_record(record);
  }
}

void Exchange::on_rare_record(const link::Record& record) {
  base::Bytes body = record.body;
  switch (record.header.kind) {
    case RecordKind::Reset:
      reset(record.header.epoch, record.header.flag == 0);
      return;
    case RecordKind::Peer:
      add_peer(wire::take<wire::PeerRecord>(body));
      return;
    case RecordKind::Listen:
      tell_client(maker_.listen(wire::decode<wire::LinkOrder>(body)));
      return;
    case RecordKind::Dial:
      maker_.dial(wire::decode<wire::LinkOrder>(body));
      return;
    case RecordKind::Unlink:
      unlink(static_cast<wire::LinkId>(wire::take<wire::UnlinkRecord>(body).link),
             record.header.flag != 0);
      return;
    case RecordKind::Synced:
      if (shortage_ && wire::take<wire::SyncedRecord>(body).number == syncs_) {
        shortage_->answered = true;
        shortage_->until = base::after(std::chrono::milliseconds(record.header.flag != 0 ? 10 : 0));
      }
      return;
    default:
      throw Error(ErrorCode::ProtocolError, "the client has sent a record of an unknown kind");
  }
}

void Exchange::reset(wire::Epoch epoch, bool answer) {
  constexpr std::size_t ids_per_record = 1 << 16;
  epoch_ = epoch;
  const std::vector<wire::ValueId> held = table_.reset();
  if (!answer) {
    has_epoch_ = true;
    for (const Mailbox::SharedValue& shared : std::exchange(early_values_, {})) take(shared);
    return;
  }
  for (std::span rest(held); !rest.empty();) {
    const std::span ids = rest.first(std::min(rest.size(), ids_per_record));
    client_->add(RecordKind::Inventory, std::as_bytes(ids));
    rest = rest.subspan(ids.size());
  }
  client_->add(wire::ResetDoneRecord{running_});
  unflushed_.push_back(client_.get());
}

// --- Links.

void Exchange::list_polled() {
  polled_.clear();
  for (auto& [id, peer] : peers_) {
    if (peer.link) polled_.push_back(&peer);
  }
}

void Exchange::add_peer(const wire::PeerRecord& record) {
  const bool is_neighbour = record.place != wire::PeerRecord::elsewhere;
  if (peers_.contains(record.link) || (is_neighbour && record.place >= context_.mailboxes.size())) {
    throw Error(ErrorCode::ProtocolError, "the client has announced a peer that cannot be");
  }
  Peer& peer = peers_[record.link] = {
      .place = record.place, .same_host = record.same_host != 0, .moves = record.moves != 0};
  if (!is_neighbour) {
    peer.link = std::make_shared<ValueLink>(record.link, static_cast<Owner&>(*this), epoch_);
  }
  list_polled();
}

void Exchange::retire(const std::shared_ptr<ValueLink>& link, bool peer_is_done) {
  std::erase(unflushed_, link.get());
  link->close(!peer_is_done);
  if (link->has_loans()) context_.keep_for_ever(link);
}

void Exchange::unlink(wire::LinkId id, bool peer_is_done) {
  const auto found = peers_.find(id);
  if (found == peers_.end()) return;
  if (found->second.link) retire(found->second.link, peer_is_done);
  peers_.erase(found);
  list_polled();
}

void Exchange::tell_client(const wire::LinkNews& news) {
  client_->add(news.failure.empty() ? RecordKind::Listening : RecordKind::LinkFailed,
               wire::encode(news));
  unflushed_.push_back(client_.get());
}

// --- Polling.

void Exchange::take(const Mailbox::SharedValue& shared) {
  if (!has_epoch_) {
    early_values_.push_back(shared);
  } else if (shared.epoch == epoch_) {
    store(shared.id, shared.value);
  }
  note_sender(shared.senders_cpu == cpu_, shared.senders_place < place_);
}

void Exchange::read_mail() {
  mailbox_.take(mail_);
  for (const Mailbox::SharedValue& shared : mail_.values) take(shared);
  for (Mailbox::LinkEvent& event : mail_.links) {
    const auto peer = peers_.find(event.news.link);
    ValueLink* link = peer != peers_.end() ? peer->second.link.get() : nullptr;
    // If the client fails to connect, it knows, and may try again.
    if (event.news.link == wire::client_link && event.connection) {
      retire(client_, true);
      client_ = std::make_shared<ValueLink>(wire::client_link, static_cast<Owner&>(*this), epoch_);
      link = client_.get();
    }
    if (link == nullptr) continue;
    if (event.connection) {
      link->open(std::move(event.connection));
    } else {
      link->fail(event.news.failure);
    }
  }
  mail_.values.clear();
  mail_.links.clear();
}

bool Exchange::poll_client() {
  const bool any = client_->poll();
  flush();
  return any;
}

bool Exchange::poll_peers() {
  bool any = mailbox_.has_mail();
  if (any) read_mail();
  for (Peer* peer : polled_) {
    ValueLink& link = *peer->link;
    if (link.poll()) {
      any = true;
      if (peer->same_host) note_sender(link.peers_note() == cpu_, peer->moves);
    }
    if (link.failure() && !std::exchange(peer->failure_is_reported, true)) [[unlikely]] {
      tell_client({.link = link.id(), .failure = *link.failure()});
    }
  }
  flush();
  return any;
}

bool Exchange::arm(link::LinkWaiter& waiter, const link::Doorbell& bell) {
  bool quiet = mailbox_.arm(bell) && waiter.watch(client_);
  for (std::size_t i = 0; quiet && i < polled_.size(); ++i) {
    const Peer& peer = *polled_[i];
    quiet = waiter.watch(peer.link) && (!peer.link->failure() || peer.failure_is_reported);
  }
  quiet = quiet && unflushed_.empty();
  flush();
  return quiet;
}

bool Exchange::needs_polling() const {
  return client_->needs_polling() ||
         std::ranges::any_of(polled_, [](const Peer* peer) { return peer->link->needs_polling(); });
}

std::vector<std::uint16_t> Exchange::busy_cpus() const {
  std::vector<std::uint16_t> cpus{cpu_};
  for (const Peer* peer : polled_) {
    if (peer->same_host) cpus.push_back(peer->link->peers_note());
  }
  return cpus;
}

}  // namespace rfaas::executor
