#include "rfaaslib/calls/completions.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

using Reader = EndedCalls::Reader;

void Wakeups::add(const void* futex) {
  if (count_ == futexes_.size()) take().wake();
  futexes_[count_++] = futex;
}

Wakeups Wakeups::take() {
  Wakeups taken = *this;
  count_ = 0;
  return taken;
}

void Wakeups::wake() const {
  for (const void* futex : std::span(futexes_).first(count_)) wake_all(futex);
}

[[gnu::noinline]] void Completions::complete_and_tell(Call& call) {
  constexpr unsigned most_woken = 8;
  watchers_ -= call.state.watched ? 1 : 0;
  EndedCalls* queue = call.settings.completions;
  const bool has_sleeper = call.state.sleeper == Sleeper::Asleep;
  call.enter(Phase::Ended);
  if (queue != nullptr) {
    queue->calls.push_back(call);
    wake(*queue);
  } else if (has_sleeper) {
    call.state.sleeper = Sleeper::Queued;
    sleepers_.push_back(call);
    if (competitors_ == 0 && woken_ < most_woken) wake_queued(sleepers_.front());
  } else {
    wakeups_.add(&call.phase);
  }
}

void Completions::begin_sleep(Call& call) {
  if (!call.has_ended()) call.state.sleeper = Sleeper::Asleep;
  watch(call);
}

void Completions::end_sleep(Call& call) {
  // A thread that cancels it may be asleep for it too.
  if (call.state.sleeper == Sleeper::Queued) wake_queued(call);
  if (std::exchange(call.state.sleeper, Sleeper::None) == Sleeper::Woken) --woken_;
  if (competitors_ == 0 && has_queued_sleepers()) wake_queued(sleepers_.front());
}

void Completions::remove_competitor() {
  constexpr unsigned calls_per_wakeup = 16;
  --competitors_;
  if (has_queued_sleepers() &&
      (competitors_ + woken_ == 0 || ++departures_ % calls_per_wakeup == 0)) {
    wake_queued(sleepers_.front());
  }
}

bool Completions::swap_with_sleeper(Call& placeholder) {
  constexpr unsigned turns_per_swap = 4;
  if (!has_queued_sleepers() || ++turns_ % turns_per_swap != 0) return false;
  wake_queued(sleepers_.front());
  placeholder.enter(Phase::Queued);
  placeholder.state.sleeper = Sleeper::Queued;
  sleepers_.push_back(placeholder);
  return true;
}

void Completions::wake_queued(Call& call) {
  sleepers_.erase(CallList::s_iterator_to(call));
  call.state.sleeper = Sleeper::Woken;
  call.enter(Phase::Ended);
  ++woken_;
  wakeups_.add(&call.phase);
}

void Completions::wake(EndedCalls& queue) {
  const Reader reader = std::exchange(queue.reader, Reader::Awake);
  queue.signal.store(1, std::memory_order_release);
  if (reader == Reader::Watching) --watchers_;
  if (reader != Reader::Awake) wakeups_.add(&queue.signal);
}

void Completions::watch(Call& call) {
  if (!call.has_ended() && !std::exchange(call.state.watched, true)) ++watchers_;
}

void Completions::watch(EndedCalls& queue) {
  if (queue.calls.empty() && std::exchange(queue.reader, Reader::Watching) != Reader::Watching) {
    ++watchers_;
  }
}

void Completions::forward(Call& call, EndedCalls& queue) {
  call.settings.completions = &queue;
  watch(call);
  if (!call.has_ended()) return;
  queue.calls.push_back(call);
  wake(queue);
}

CallList Completions::collect(EndedCalls& queue) {
  queue.signal.store(0, std::memory_order_relaxed);
  queue.reader = queue.calls.empty() ? Reader::Asleep : Reader::Awake;
  return std::move(queue.calls);
}

bool Completions::is_watched(const Call& call) {
  const EndedCalls* queue = call.settings.completions;
  return call.state.watched || (queue != nullptr && queue->reader == Reader::Watching);
}

}  // namespace rfaas::detail
