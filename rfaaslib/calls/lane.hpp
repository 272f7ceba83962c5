#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "common/wire/codec.hpp"
#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

/// The client's end of the connection to one worker: its credits and its calls in flight. It is the
/// only encoder of requests and the only decoder of replies. It lasts as long as the lease, while
/// connections come and go. Whatever uses the connection may throw TransportError.
///
/// One thread uses it at a time: the holder of the engine's lock, or a direct call that has
/// borrowed it.
class alignas(128) Lane {
 public:
  // --- Who has it.

  /// For a direct call. Succeeds only if the lane is open and idle.
  bool borrow() { return hand_over(Holder::Nobody, Holder::DirectCall); }

  /// False if the dispatcher has asked for it meanwhile, and must be given it.
  bool give_back() { return hand_over(Holder::DirectCall, Holder::Nobody); }
  [[nodiscard]] bool is_free() const { return holder() == Holder::Nobody; }
  [[nodiscard]] bool is_asked_for() const { return holder() == Holder::DirectCallAskedToLeave; }

  /// For the dispatcher. False if a direct call has it, which is then asked to leave.
  bool acquire() { return holder() == Holder::Dispatcher || acquire_slowly(); }
  void take_from_direct_call() { holder_.store(Holder::Dispatcher, std::memory_order_relaxed); }
  void release() { holder_.store(Holder::Nobody, std::memory_order_release); }
  [[nodiscard]] bool is_acquired() const { return holder() == Holder::Dispatcher; }

  // --- Its connection.

  void open(std::unique_ptr<rdmalib::Connection> connection);
  [[nodiscard]] rdmalib::Connection* connection() const { return connection_.get(); }

  /// The peer can reach its calls' memory until the connection is destroyed. Then they are let go.
  std::unique_ptr<rdmalib::Connection> take_connection() { return std::move(connection_); }
  void forget_all();

  // --- Requests.

  [[nodiscard]] std::size_t in_flight() const { return sent_ - answered_; }
  [[nodiscard]] std::uint64_t answered() const { return answered_; }

  /// Whether it has a credit, and does not hold too much of the pool already. Nothing follows a
  /// TypedCall until its result has come, since a Fetch may have to be next.
  [[nodiscard]] bool has_room() const {
    return in_flight() < rdmalib::ring_slots && answered_ >= barrier_ &&
           (staged_ <= staging_budget || in_flight() < 2);
  }

  /// The payload is ready for this connection. The call is in flight even if this throws. Returns
  /// whether the request waits for `flush`.
  bool send(Call& call) {
    const bool batched = batches_ && expected_ > 0 && in_flight() > 0 && !call.settings.blocking &&
                         call.callee->is_brief() && call.payload.large() == nullptr &&
                         call.settings.operation == wire::Operation::Call;
    if (expected_ > 0) --expected_;
    track(call);
    if (call.payload.large() != nullptr) [[unlikely]] {
      send_large(call);
    } else if (batched) {
      post_small(call);
    } else {
      send_small(call.settings.operation, sent_, *call.callee, call.payload.input.bytes(),
                 call.payload.output.size());
    }
    if (!batched) unflushed_ = 0;
    return unflushed_ != 0;
  }

  /// A pipeline replaces the calls that it has just collected, so that many may wait for each
  /// other.
  void expect_requests(std::size_t count) { expected_ = static_cast<std::uint8_t>(count); }

  void flush() {
    if (std::exchange(unflushed_, 0) != 0) connection_->flush();
  }

  void send_migrate(std::span<const wire::Cpu> cpus);
  void send_goodbye();

  /// Asks the worker to listen for the link of the task graph, and later gives its answer once.
  void send_open_link(base::Bytes order);
  std::optional<wire::Blob> take_link_answer() { return std::exchange(link_answer_, std::nullopt); }

  /// Whether the worker keeps a result, and waits for a Fetch or for `send_drop`.
  [[nodiscard]] bool has_kept_result() const { return barrier_ > sent_; }
  [[nodiscard]] bool has_kept_result_of(const Call& call) const {
    return has_kept_result() && kept_for_ == &call;
  }
  [[nodiscard]] const Call* kept_for() const { return has_kept_result() ? kept_for_ : nullptr; }
  void send_drop(const Callee& callee);

  /// Lets a call go that the worker is proven to skip. False while the transport has its input.
  bool forget(Call& call);

  // --- Replies.

  /// What a reply has done to the oldest request.
  struct Outcome {
    Call* call = nullptr;  ///< It has its result or its error. Null if it had been forgotten.
    bool withdrawn = false;
  };
  Outcome accept(base::Bytes message) {
    const wire::Reply reply = wire::Reply::read(message.data());
    Call* call = calls_[(answered_ + 1) % rdmalib::ring_slots];
    if (call == nullptr || call->payload.large() != nullptr ||
        !has_result(reply, message, call->payload.output.size())) [[unlikely]] {
      return accept_any(message);
    }
    call->state.result_size = reply.size;
    note_answered(reply, *call->callee);
    call->payload.output.unpack(message.subspan(rdmalib::head_size));
    return {call};
  }

  /// Where the worker said it was.
  [[nodiscard]] wire::Cpu cpu() const { return cpu_; }

  // --- The same steps for a direct call, which has no record.

  void send_direct(wire::Operation operation, const Callee& callee, base::Bytes input,
                   std::size_t capacity) {
    send_small(operation, sent_ + 1, callee, input, capacity);
  }

  /// For large blocks. False, with nothing sent, unless the worker has them mapped already.
  bool send_direct_in_place(wire::Operation operation, const Callee& callee, base::Bytes input,
                            base::Bytes output);

  /// Takes the result and its size. False if the reply is anything else.
  template <bool InPlace>
  bool accept_direct(base::Bytes message, Callee& callee, base::MutableBytes output,
                     std::size_t& size) {
    const wire::Reply reply = wire::Reply::read(message.data());
    const bool in_body = has_result(reply, message, output.size());
    if (!in_body && (!InPlace || !has_placed_result(reply, output.size()) ||
                     output.size() <= wire::copy_limit)) [[unlikely]] {
      return false;
    }
    ++sent_;
    note_answered(reply, callee);
    if (in_body) base::copy_bytes(output.data(), &message[rdmalib::head_size], reply.size);
    size = reply.size;
    return true;
  }

  /// Gives a direct call that is in flight its record.
  void adopt(Call& call);

 private:
  enum class Holder : std::uint8_t { Dispatcher, Nobody, DirectCall, DirectCallAskedToLeave };

  /// Past this, one more call in flight keeps the worker fed. A full ring would only hold memory.
  static constexpr std::size_t staging_budget = std::size_t{1} << 20;

  /// A segment of a pool that the worker has mapped.
  struct SharedSegment {
    base::Bytes bytes;
    rdmalib::RemoteAddress start{};
    std::uint64_t areas_unlisted = 0;

    [[nodiscard]] std::optional<rdmalib::RemoteAddress> find(base::Bytes block) const;
  };
  class Body;

  [[nodiscard]] Holder holder() const { return holder_.load(std::memory_order_relaxed); }
  bool hand_over(Holder from, Holder to) {
    return holder_.compare_exchange_strong(from, to, std::memory_order_acq_rel);
  }
  bool acquire_slowly();

  void track(Call& call) {
    call.state.number = ++sent_;
    calls_[sent_ % rdmalib::ring_slots] = &call;
    if (call.settings.operation == wire::Operation::TypedCall) [[unlikely]] {
      barrier_ = sent_;
    }
  }

  static wire::Request request(wire::Operation operation, std::uint64_t number,
                               const Callee& callee, std::size_t input_size, std::size_t capacity) {
    return {.operation = operation,
            .number = static_cast<std::uint8_t>(number),
            .function = callee.index,
            .capacity = capacity,
            .first_argument = {wire::Source::Inline, input_size}};
  }

  void send_small(wire::Operation operation, std::uint64_t number, const Callee& callee,
                  base::Bytes input, std::size_t capacity) {
    connection_->send(request(operation, number, callee, input.size(), capacity).head(), input);
  }

  void post_small(const Call& call) {
    const base::Bytes input = call.payload.input.bytes();
    const wire::Request batched = request(wire::Operation::BatchedCall, sent_, *call.callee,
                                          input.size(), call.payload.output.size());
    connection_->post(batched.head(), input);
    if (++unflushed_ == wire::batch_size || expected_ == 0) flush();
  }

  void send_without_call(wire::Operation operation, base::Bytes input);
  void send_large(Call& call);
  void list_output(Payload& payload, wire::Request& head, Body& list);
  void send_ranges(Payload& payload, wire::Request head, base::Bytes output_list);
  void write_input(Payload& payload, wire::Request head);
  void send_borrowed(Payload& payload, const wire::Request& head, base::MutableBytes output_list);
  rdmalib::RemoteAddress lend(const rdmalib::Area& area, base::Bytes block, SharedSegment& note);

  [[nodiscard]] bool answers_oldest(const wire::Reply& reply) const {
    return reply.number == static_cast<std::uint8_t>(answered_ + 1);
  }
  [[nodiscard]] bool has_result(const wire::Reply& reply, base::Bytes message,
                                std::size_t capacity) const {
    return answers_oldest(reply) && reply.status == wire::Status::InBody &&
           reply.size == message.size() - rdmalib::head_size && reply.size <= capacity;
  }
  [[nodiscard]] bool has_placed_result(const wire::Reply& reply, std::size_t capacity) const {
    return answers_oldest(reply) && reply.status == wire::Status::Placed && reply.size <= capacity;
  }
  void note_answered(const wire::Reply& reply, Callee& callee) {
    ++answered_;
    cpu_ = reply.cpu;
    callee.set_brief(reply.brief);
  }
  Outcome accept_any(base::Bytes message);
  void take_back(Payload& payload);

  std::atomic<Holder> holder_{Holder::Dispatcher};
  bool batches_ = false;
  std::uint8_t unflushed_ = 0;
  std::uint8_t expected_ = 0;
  wire::Cpu cpu_ = 0;
  std::unique_ptr<rdmalib::Connection> connection_;
  std::uint64_t sent_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t barrier_ = 0;  // The request that must be answered before there is room again.
  std::size_t staged_ = 0;     // Bytes of the pool that calls in flight hold.
  rdmalib::RemoteAddress input_buffer_{};
  const Call* kept_for_ = nullptr;
  SharedSegment last_input_;
  SharedSegment last_output_;
  std::array<Call*, rdmalib::ring_slots> calls_{};  // By number. Null for a request with no call.
  std::uint64_t link_request_ = 0;
  std::optional<wire::Blob> link_answer_;
};

}  // namespace rfaas::detail
