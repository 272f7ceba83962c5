#include "rfaaslib/calls/worker.hpp"

#include "rfaaslib/calls/call_errors.hpp"
#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas::detail {
namespace {

using rdmalib::TransportError;

/// Past this, one more call in flight keeps the worker fed. A full ring would only hold memory.
constexpr std::size_t staging_budget = std::size_t{1} << 20;

// The rare steps stand apart, so that the common ones can be compiled into one piece.

[[noreturn, gnu::noinline]] void throw_wrong_answer() {
  throw TransportError(TransportError::Cause::Protocol, "a worker answered the wrong call");
}

[[gnu::noinline]] void blame_sending(Call& call, const std::exception& error) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  call.error = call_error(call, no_memory ? ErrorCode::OutOfMemory : ErrorCode::SystemError,
                          std::string("was not called: ") + error.what());
}

[[gnu::noinline]] void blame_reply(Call& call, wire::Reply reply, rdmalib::Bytes body) {
  call.error = reply_error(call, reply, body);
}

/// A reply proves that its request arrived, so the acknowledgement is on the way.
[[gnu::noinline]] void wait_for(rdmalib::Connection& connection, rdmalib::Ticket request) {
  for (rdmalib::Backoff backoff; !connection.completed(request);) {
    backoff.keep_spinning(rdmalib::Clock::duration::max());
  }
}

}  // namespace

Worker::Worker(Dispatcher& dispatcher, unsigned index) : dispatcher_(dispatcher), index_(index) {}

template <class Step>
void Worker::guarded(Step step) {
  if (state_ != State::Open && state_ != State::Paused) return;
  try {
    step();
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

[[gnu::noinline]] void Worker::fail(const char* reason) {
  state_ = State::Failed;
  publish_load();
  attached_.on_trouble(reason);
}

inline bool Worker::has_room() const {
  return state_ == State::Open && sent_.size() < rdmalib::ring_slots &&
         (staged_ <= staging_budget || sent_.size() < 2);
}

/// Behind a slow call, a call could sit while another worker falls idle.
inline bool Worker::free_for(const Call& call) const {
  return has_room() && !retiring_ && queued_.empty() &&
         (slow_ < call.status.depth || dispatcher_.workers().size() == 1);
}

inline bool Worker::needs_watcher() const {
  return !sent_.empty() &&
         ((watched_ | unattended_) != 0 || !queued_.empty() || dispatcher_.backlog().waiting());
}

inline void Worker::publish_load() {
  const auto busy = static_cast<std::uint32_t>(sent_.size()) + slow_ * per_slow_call;
  load_.store(has_room() && !retiring_ ? busy : unavailable, std::memory_order_relaxed);
}

/// Ends every change: makes sure that what nobody polls for is watched.
inline void Worker::settle(bool wake_promptly) {
  if (needs_watcher() && (attention_ == Attention::None ||
                          (attention_ == Attention::Deferred && (wake_promptly || watched_ > 0)))) {
    call_watcher();
  }
  publish_load();
}

[[gnu::noinline]] void Worker::call_watcher() {
  guarded([this] {
    attached_.connection->arm();
    take_replies(nullptr);
    if (!needs_watcher()) return;
    dispatcher_.watcher().watch(*this, attached_.connection->wake_descriptor());
    attention_ = Attention::Armed;
  });
}

inline void Worker::adopt(Call& call) {
  call.worker.store(this, std::memory_order_release);
  watched_ += call.status.watched ? 1 : 0;
}

inline void Worker::note_sent(Call& call) {
  call.status.id = ++last_id_;
  call.status.slow = !call.callee->brief.load(std::memory_order_relaxed);
  slow_ += call.status.slow ? 1 : 0;
  sent_.push_back(call);
  if (call.transfer.has_loans()) staged_ += call.transfer.staged_bytes();
  if (connection().traits().needs_polling && !call.status.attended &&
      (call.transfer.has_loans() || connection().has_unsent())) {
    call.status.stalls = true;
    ++unattended_;
  }
}

/// The call is in no queue. If the connection fails under it, it is in flight like the others.
inline void Worker::send(Call& call) {
  try {
    call.transfer.send({.call = last_id_ + 1, .function = call.callee->index, .output = {}},
                       *attached_.connection, dispatcher_.pool());
  } catch (const TransportError& error) {
    fail(error.what());
  } catch (const std::exception& error) {
    blame_sending(call, error);
    end(call);
    return;
  }
  note_sent(call);
}

/// Undoes `note_sent`.
inline void Worker::land(Call& call) {
  sent_.pop_front();
  slow_ -= call.status.slow ? 1 : 0;
  if (call.transfer.has_loans()) staged_ -= call.transfer.staged_bytes();
  if (call.status.stalls) {
    call.status.stalls = false;
    --unattended_;
  }
}

inline void Worker::end(Call& call) {
  watched_ -= call.status.watched ? 1 : 0;
  dispatcher_.end(call);
}

void Worker::end_queued(Call& call, Error error) {
  queued_.erase(queued_.iterator_to(call));
  call.error = std::move(error);
  end(call);
}

/// Ends the oldest call in flight with this reply. Returns where its record was.
inline const Call* Worker::accept(rdmalib::Bytes message) {
  const wire::Reply reply = wire::Reply::read(message.data());
  const rdmalib::Bytes body = message.subspan(rdmalib::head_size);
  Call& call = sent_.front();
  if (reply.call != call.status.id) throw_wrong_answer();

  if (call.transfer.ticket() != rdmalib::Ticket{}) wait_for(connection(), call.transfer.ticket());

  const bool fits = reply.size <= call.transfer.output.size();
  if (reply.status == wire::Status::InBody && fits && reply.size == body.size()) {
    call.transfer.output.unpack(body);
  } else if (reply.status != wire::Status::Placed || !fits ||
             !call.transfer.accept_placed(reply.size)) {
    blame_reply(call, reply, body);
  }
  call.status.size = reply.size;
  call.callee->set_brief(reply.brief);
  land(call);
  publish_load();  // Whoever sees the call end may choose a worker at once.
  end(call);
  return &call;
}

Call* Worker::take_from_backlog() {
  Backlog& backlog = dispatcher_.backlog();
  const std::lock_guard lock(backlog.lock);
  if (backlog.calls.empty() || !free_for(backlog.calls.front())) return nullptr;
  Call& call = backlog.calls.front();
  backlog.remove(call);
  adopt(call);
  return &call;
}

[[gnu::noinline]] void Worker::send_waiting() {
  while (has_room()) {
    Call* call = queued_.empty() ? take_from_backlog() : &queued_.front();
    if (call == nullptr) return;
    if (!queued_.empty()) queued_.pop_front();
    // Sending a call that is overdue would cost a sound executor its life.
    if (call->status.deadline != rdmalib::never && call->status.deadline <= rdmalib::Clock::now()) {
      call->error = verdict_error(*call, ErrorCode::Timeout);
      end(*call);
    } else {
      send(*call);
    }
  }
}

inline void Worker::take_replies(const Call* awaited) {
  const std::size_t before = sent_.size();
  while (!sent_.empty()) {
    const rdmalib::Bytes message = connection().poll();
    // Running ahead of the caller would take from the worker the cache line it is about to write.
    if (message.empty() || accept(message) == awaited) break;
  }
  if (sent_.size() != before && (!queued_.empty() || dispatcher_.backlog().waiting())) {
    send_waiting();
  }
}

[[gnu::flatten]] bool Worker::try_send(Call& call) {
  const std::lock_guard lock(lock_);
  if (!free_for(call)) return false;
  adopt(call);
  send(call);
  settle();
  return true;
}

[[gnu::noinline]] void Worker::enqueue(Call& call) {
  const std::lock_guard lock(lock_);
  adopt(call);
  if (has_room() && queued_.empty()) {
    send(call);
  } else {
    queued_.push_back(call);
    if (refusal_) end_queued(call, *refusal_);
  }
  settle();
}

void Worker::take_over(Call& call, rdmalib::Bytes reply, const char* failure) {
  const std::lock_guard lock(lock_, std::adopt_lock);
  adopt(call);
  note_sent(call);
  if (failure != nullptr) fail(failure);
  if (!reply.empty()) guarded([&] { accept(reply); });
  settle();
}

void Worker::give_up(const char* reason) {
  const std::lock_guard lock(lock_, std::adopt_lock);
  fail(reason);
}

[[gnu::flatten]] void Worker::poll(const Call* awaited) {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return;
  polled_ = true;
  const std::size_t calls = sent_.size();
  const std::uint64_t last_id = last_id_;
  guarded([&] { take_replies(awaited); });
  if (sent_.size() != calls || last_id_ != last_id) settle();
}

void Worker::advance(bool wake_promptly) {
  const std::lock_guard lock(lock_);
  if (wake_promptly) polled_ = false;
  guarded([this] { take_replies(nullptr); });
  send_waiting();
  settle(wake_promptly);
}

void Worker::watch(Call& call) {
  watched_ += std::exchange(call.status.watched, true) ? 0U : 1U;
  settle();
}

void Worker::abort(Call& call, ErrorCode verdict) {
  if (call.status.id == 0) {
    end_queued(call, verdict_error(call, verdict));
  } else if (!call.status.verdict) {
    call.status.verdict = verdict;
    if (state_ == State::Open) state_ = State::Paused;
    publish_load();
    attached_.on_trouble(std::nullopt);
  }
}

bool Worker::visit() {
  const std::lock_guard lock(lock_);
  const bool defer = std::exchange(polled_, false) && watched_ == 0 && needs_watcher();
  attention_ = defer ? Attention::Deferred : Attention::None;
  if (defer) return true;
  guarded([this] { take_replies(nullptr); });
  settle();
  return false;
}

rdmalib::Deadline Worker::expire(rdmalib::Deadline now) {
  const std::lock_guard lock(lock_);
  guarded([this] { take_replies(nullptr); });
  rdmalib::Deadline next = rdmalib::never;
  for (CallQueue* queue : {&queued_, &sent_}) {
    for (auto at = queue->begin(); at != queue->end();) {
      Call& call = *at++;
      if (call.status.deadline > now) {
        next = std::min(next, call.status.deadline);
      } else {
        abort(call, ErrorCode::Timeout);
      }
    }
  }
  settle();
  return next;
}

void Worker::attach(Attachment attachment) {
  const std::lock_guard lock(lock_);
  attached_ = std::move(attachment);
  state_ = attached_.connection ? State::Open : State::Detached;
  refusal_.reset();
  send_waiting();
  settle();
}

Transport Worker::transport() {
  const std::lock_guard lock(lock_);
  return attached_.transport;
}

std::string Worker::node() {
  const std::lock_guard lock(lock_);
  return attached_.node;
}

bool Worker::pause() {
  const std::lock_guard lock(lock_);
  if (state_ == State::Open) state_ = State::Paused;
  guarded([this] { take_replies(nullptr); });
  publish_load();
  return sent_.empty();
}

void Worker::set_retiring(bool retiring) {
  const std::lock_guard lock(lock_);
  retiring_ = retiring;
  publish_load();
}

std::unique_ptr<rdmalib::Connection> Worker::take_connection() {
  if (attached_.connection) dispatcher_.watcher().forget(attached_.connection->wake_descriptor());
  state_ = State::Detached;
  attention_ = Attention::None;
  attached_.on_trouble = nullptr;
  publish_load();
  return std::move(attached_.connection);
}

std::unique_ptr<rdmalib::Connection> Worker::dismiss() {
  const std::lock_guard lock(lock_);
  if (!sent_.empty()) return nullptr;
  guarded([this] {
    rdmalib::Head head;
    wire::Request{.function = wire::goodbye, .output = {}}.write(head.data());
    connection().send(head, {});
    for (rdmalib::Backoff backoff;
         connection().has_unsent() && backoff.keep_spinning(std::chrono::milliseconds(100));) {
      connection().completed({});
    }
  });
  return take_connection();
}

void Worker::detach(const std::function<Error(const Call&, bool)>& explain) {
  const std::lock_guard lock(lock_);
  if (attached_.connection) {
    state_ = State::Paused;
    guarded([this] { take_replies(nullptr); });
    attached_.connection->abandon_output();
  }
  take_connection().reset();

  CallQueue again;
  for (bool oldest = true; !sent_.empty(); oldest = false) {
    Call& call = sent_.front();
    land(call);
    Error error =
        call.status.verdict ? verdict_error(call, *call.status.verdict) : explain(call, oldest);
    const bool lost =
        error.code() == ErrorCode::FunctionCrashed || error.code() == ErrorCode::ExecutorLost;
    if (lost && call.status.retries > 0) {
      --call.status.retries;
      call.status.id = 0;
      call.transfer.recall();
      again.push_front(call);
    } else {
      call.error = std::move(error);
      end(call);
    }
  }
  requeue(again);
}

/// Puts calls, the newest first, back at the fronts of the queues that they came from.
void Worker::requeue(CallQueue& calls) {
  Backlog& backlog = dispatcher_.backlog();
  const std::lock_guard lock(backlog.lock);
  while (!calls.empty()) {
    Call& call = calls.front();
    calls.pop_front();
    const rdmalib::Deadline deadline = call.status.deadline;
    if (const auto& refusal = call.status.pinned ? refusal_ : backlog.refusal) {
      call.error = refusal;
      end(call);
    } else if (call.status.pinned) {
      queued_.push_front(call);
    } else {
      watched_ -= call.status.watched ? 1 : 0;
      backlog.add(backlog.calls.begin(), call);
    }
    dispatcher_.watcher().wake_by(deadline);
  }
}

void Worker::refuse(const Error& error) {
  const std::lock_guard lock(lock_);
  refusal_ = error;
  if (state_ == State::Open) state_ = State::Paused;
  publish_load();
  while (!queued_.empty()) end_queued(queued_.front(), error);
}

bool Worker::refuse_if_empty(const Error& error) {
  advance();
  const std::lock_guard lock(lock_);
  if (!sent_.empty() || !queued_.empty()) return false;
  refusal_ = error;
  if (state_ == State::Open) state_ = State::Paused;
  publish_load();
  return true;
}

bool Worker::refuses() {
  const std::lock_guard lock(lock_);
  return refusal_.has_value();
}

}  // namespace rfaas::detail
