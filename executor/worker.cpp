#include "executor/worker.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "rdmalib/os/backoff.hpp"
#include "rdmalib/os/text.hpp"
#include "rdmalib/out_of_memory.hpp"
#include "rfaas/function.hpp"

namespace rfaas::executor {
namespace {

using namespace std::chrono_literals;
using rdmalib::Access;
using rdmalib::Clock;
using wire::Status;

/// Behind a private output come a canary, this much padding and then the guard. A function that
/// overruns by little thus fails one call, which can say what size it needed, and not its executor.
constexpr std::size_t padding = std::size_t{1} << 20;
constexpr std::uint64_t canary = 0xC3A5'9E17'D24B'F068;

/// A function is brief once this many runs in a row took less than this.
constexpr std::uint8_t runs_to_be_brief = 4;
constexpr auto brief_time = 20us;

/// A worker spins in stretches, so that the time is on record even if the process is killed.
constexpr Clock::duration longest_stretch = 10ms;

bool aligned(const std::byte* data, std::size_t alignment) {
  return (rdmalib::address_of(data) & (alignment - 1)) == 0;
}

constexpr std::size_t body_alignment = 16;

std::size_t alignment_of(const Entry& entry) {
  return entry.checked != nullptr ? entry.checked->alignment : alignof(std::max_align_t);
}

Clock::duration spin_limit(std::chrono::milliseconds hot_timeout) {
  const bool always = hot_timeout < 0ms || hot_timeout > std::chrono::years(1);
  return always ? Clock::duration::max() : Clock::duration(hot_timeout);
}

}  // namespace

Worker::Worker(std::uint32_t index) : activity_(index), output_(Access::LocalRead, padding) {
  call_.message = message_.data();
  call_.message_capacity = message_.size();
  rdmalib::store(reserve_output(0), canary);
}

/// Empty if none came.
[[gnu::always_inline]] inline rdmalib::MutableBytes Worker::spin_for_request(
    rdmalib::Backoff& backoff, Clock::duration limit) {
  while (limit > 0ns && backoff.worth_spinning(limit)) {
    const rdmalib::MutableBytes message = connection_->poll();
    if (!message.empty()) return message;
  }
  return {};
}

/// After a first stretch of spinning, which lasted `spun`.
[[gnu::noinline]] rdmalib::MutableBytes Worker::wait_for_request(Clock::duration spun) {
  for (Clock::duration left = hot_timeout_; left > 0ns;) {
    const std::int64_t now = ticks();
    meter_.polled(std::exchange(idle_since_, now), now);
    left -= spun;

    const auto stopped = Clock::now();
    const auto contested = std::min(rdmalib::Backoff::contested_until() - stopped, left);
    if (contested > 0ns) {
      connection_->sleep(stopped + contested);
      idle_since_ = ticks();
      left -= Clock::now() - stopped;
    }

    rdmalib::Backoff backoff;
    const auto message = spin_for_request(backoff, std::min(left, longest_stretch));
    if (!message.empty()) return message;
    spun = backoff.spent();
  }
  return sleep_for_request();
}

rdmalib::MutableBytes Worker::sleep_for_request() {
  rdmalib::Deadline tidy_at =
      input_.large() || output_.large() ? rdmalib::after(2s) : rdmalib::never;
  while (true) {
    connection_->sleep(tidy_at);
    const rdmalib::MutableBytes message = connection_->poll();
    if (!message.empty()) {
      idle_since_ = ticks();
      return message;
    }
    if (tidy_at != rdmalib::never && Clock::now() >= tidy_at) {
      wait_for(output_borrowed_);
      input_.clear();
      output_.clear();
      plain_is_ready_ = false;
      tidy_at = rdmalib::never;
    }
  }
}

void Worker::wait_for(rdmalib::Ticket ticket) {
  for (rdmalib::Backoff backoff; !connection_->completed(ticket);) {
    if (backoff.worth_spinning(1ms)) continue;
    connection_->arm();
    if (connection_->completed(ticket)) return;
    rdmalib::wait_for(connection_->wake_descriptor(), POLLIN, rdmalib::never);
    backoff = {};
  }
}

/// It leaves room for any plain call's output too.
std::byte* Worker::reserve_output(std::size_t capacity) {
  plain_is_ready_ = false;
  std::byte* output = output_.reserve(std::max(capacity, rdmalib::max_body_size));
  activity_.set_guard(output_.guard());
  plain_is_ready_ = true;
  return output;
}

inline void Worker::aim(rdmalib::Bytes input, rdmalib::MutableBytes output) {
  call_.input = input.data();
  call_.input_size = input.size();
  call_.output = output.data();
  call_.output_capacity = output.size();
  call_.output_size = 0;
  message_[0] = '\0';
}

/// A classic function may scribble on its input and does not know where its output ends, so it
/// never sees the client's own memory.
void Worker::prepare(const Entry& entry) {
  if (output_borrowed_ != rdmalib::Ticket{}) wait_for(std::exchange(output_borrowed_, {}));

  const bool may_share = entry.checked != nullptr && shares_memory_;
  const std::size_t alignment = alignment_of(entry);
  const std::size_t capacity = request_.head().capacity;

  std::byte* input = request_.payload().data();
  if (!request_.input().empty() || !aligned(input, alignment)) {
    input = fetch_input(may_share, alignment);
  }

  std::byte* output = nullptr;
  if (may_share && request_.output().size() == 1) {
    output = connection_->view(request_.head().output, capacity, Access::RemoteWrite);
  }
  output_in_place_ = output != nullptr && aligned(output, alignment);
  if (!output_in_place_) {
    output = reserve_output(capacity);
    rdmalib::store(output + capacity, canary);
  }
  aim({input, request_.input_size()}, {output, capacity});
}

std::byte* Worker::fetch_input(bool may_share, std::size_t alignment) {
  const auto ranges = request_.input();
  if (may_share && ranges.size() == 1) {
    std::byte* shared = connection_->view(ranges[0].start, ranges[0].size, Access::RemoteRead);
    if (aligned(shared, alignment)) return shared;
  }
  std::byte* copy = input_.reserve(request_.input_size());
  if (ranges.empty()) {
    rdmalib::copy_bytes(copy, request_.payload().data(), request_.input_size());
    return copy;
  }
  rdmalib::Piece piece = input_.piece(request_.input_size(), *connection_);
  rdmalib::Ticket last{};
  for (const wire::Range& range : ranges) {
    piece.size = range.size;
    last = std::max(last, connection_->read({&piece, 1}, range.start));
    piece.data += range.size;
  }
  wait_for(last);
  return copy;
}

[[gnu::always_inline]] inline bool Worker::invoke(Served& function) {
  activity_.enter(request_.head().call);
  int status = 1;
  if (const rfaas_function* checked = function.entry.checked) {
    if (function.has_state || set_up_state(function)) {
      call_.state = function.state;
      status = checked->run(&call_);
    }
  } else {
    status = detail::report_exceptions(&call_, [&] {
      call_.output_size =
          function.entry.classic(const_cast<void*>(call_.input),
                                 static_cast<std::uint32_t>(call_.input_size), call_.output);
    });
  }
  // A function that forks returns twice, and only one of the two may answer.
  if (process_.inherited()) ::_exit(0);
  activity_.leave();
  return status == 0;
}

bool Worker::set_up_state(Served& function) {
  if (const rfaas_state* callbacks = function.entry.checked->state) {
    auto known = std::ranges::find(states_, callbacks, &decltype(states_)::value_type::first);
    if (known == states_.end()) {
      call_.state = nullptr;
      if (callbacks->create(&call_) != 0) return false;
      known = states_.emplace(states_.end(), callbacks, call_.state);
    }
    function.state = known->second;
  }
  function.has_state = true;
  return true;
}

template <bool Plain>
[[gnu::always_inline]] inline void Worker::send_result(wire::Reply reply) {
  const std::size_t capacity = request_.head().capacity;
  const std::byte* result = output_.data();
  rdmalib::Bytes body;
  if (reply.size > capacity) {
    reply.status = Status::TooSmall;
  } else if (!Plain && output_in_place_) {
    reply.status = Status::Placed;
  } else if (rdmalib::load<std::uint64_t>(result + capacity) != canary) {
    reply.status = Status::Overrun;
  } else if (Plain || reply.size <= wire::copy_limit || request_.output().empty()) {
    body = {result, reply.size};
  } else {
    scatter_result(reply);
    return;
  }
  connection_->send(reply.head(), body);
}

void Worker::scatter_result(wire::Reply reply) {
  reply.status = Status::Placed;
  const rdmalib::Head notice = reply.head();
  rdmalib::Piece piece = output_.piece(reply.size, *connection_);
  plain_is_ready_ = false;
  std::size_t left = reply.size;
  for (const wire::Range& range : request_.output()) {
    piece.size = std::min<std::size_t>(range.size, left);
    left -= piece.size;
    output_borrowed_ =
        std::max(output_borrowed_,
                 connection_->write({&piece, 1}, range.start, left == 0 ? &notice : nullptr));
    if (left == 0) return;
    piece.data += piece.size;
  }
}

void Worker::send_failure(Status status, std::string_view message) {
  const wire::Reply reply{.call = request_.head().call, .status = status};
  connection_->send(reply.head(), std::as_bytes(std::span(message.substr(0, message_.size()))));
}

template <bool Plain>
[[gnu::always_inline]] inline void Worker::answer(Served& function) {
  if constexpr (Plain) {
    const std::size_t capacity = request_.head().capacity;
    rdmalib::store(output_.data() + capacity, canary);
    aim(request_.payload(), {output_.data(), capacity});
  } else {
    prepare(function.entry);
  }
  meter_.begin_call();
  const std::int64_t start = ticks();
  const bool succeeded = invoke(function);
  // Through shared memory a reply leaves in less time than reading the counter would delay it.
  std::int64_t end = shares_memory_ ? 0 : ticks();

  if (succeeded) [[likely]] {
    send_result<Plain>({.call = request_.head().call,
                        .size = call_.output_size,
                        .brief = function.brief_runs == runs_to_be_brief});
  } else {
    send_failure(Status::Failed, {message_.data(), ::strnlen(message_.data(), message_.size())});
  }

  if (end == 0) end = ticks();
  meter_.polled(std::exchange(idle_since_, end), start);
  meter_.ran(start, end);
  if (end - start > brief_ticks_) {
    function.brief_runs = 0;
  } else if (function.brief_runs < runs_to_be_brief) {
    ++function.brief_runs;
  }
}

[[gnu::noinline]] void Worker::answer_any(Served& function) {
  if (function.entry.classic != nullptr &&
      request_.input_size() > std::numeric_limits<std::uint32_t>::max()) {
    send_failure(Status::Unsuitable,
                 fmt::format("a classic function takes less than 4 GiB, and the input has {}",
                             rdmalib::format_size(request_.input_size())));
    return;
  }
  try {
    answer<false>(function);
  } catch (const rdmalib::OutOfMemory& error) {
    send_failure(Status::NoMemory, error.what());
  }
}

void Worker::serve(std::unique_ptr<rdmalib::Connection> connection, const Library& library,
                   std::chrono::milliseconds hot_timeout, const Meter& meter) {
  connection_ = std::move(connection);
  shares_memory_ = connection_->traits().shares_memory;
  hot_timeout_ = spin_limit(hot_timeout);
  meter_ = meter;
  brief_ticks_ = meter_.ticks_in(brief_time);
  const Clock::duration first_stretch = std::min(hot_timeout_, longest_stretch);
  for (const Entry& entry : library.entries()) {
    functions_.push_back({.entry = entry, .takes_slots = alignment_of(entry) <= body_alignment});
  }
  const std::span functions(functions_);
  idle_since_ = ticks();
  while (true) {
    rdmalib::Backoff backoff;
    rdmalib::MutableBytes message = connection_->poll();
    if (message.empty()) message = spin_for_request(backoff, first_stretch);
    if (message.empty()) message = wait_for_request(backoff.spent());
    const bool plain = request_.parse(message, functions.size());
    const std::uint32_t index = request_.head().function;
    if (plain && functions[index].takes_slots && plain_is_ready_) [[likely]] {
      answer<true>(functions[index]);
    } else if (index != wire::goodbye) {
      answer_any(functions[index]);
    } else {
      break;
    }
  }
  for (; !states_.empty(); states_.pop_back()) {
    const auto [callbacks, state] = states_.back();
    if (callbacks->destroy != nullptr) callbacks->destroy(state);
  }
}

}  // namespace rfaas::executor
