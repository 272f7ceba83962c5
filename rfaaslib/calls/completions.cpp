#include "rfaaslib/calls/completions.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

using Reader = CompletionQueue::Reader;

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
  watchers_ -= call.state.watched ? 1 : 0;
  CompletionQueue* queue = call.terms.completions;
  const void* futex = &call.phase;
  call.enter(Phase::Ended);
  if (queue == nullptr) {
    wakeups_.add(futex);
  } else {
    queue->calls.push_back(call);
    wake(*queue);
  }
}

void Completions::wake(CompletionQueue& queue) {
  const Reader reader = std::exchange(queue.reader, Reader::Awake);
  queue.signal.store(1, std::memory_order_release);
  if (reader == Reader::Watching) --watchers_;
  if (reader != Reader::Awake) wakeups_.add(&queue.signal);
}

void Completions::watch(Call& call) {
  if (!call.has_ended() && !std::exchange(call.state.watched, true)) ++watchers_;
}

void Completions::watch(CompletionQueue& queue) {
  if (queue.calls.empty() && std::exchange(queue.reader, Reader::Watching) != Reader::Watching) {
    ++watchers_;
  }
}

void Completions::forward(Call& call, CompletionQueue& queue) {
  call.terms.completions = &queue;
  watch(call);
  if (!call.has_ended()) return;
  queue.calls.push_back(call);
  wake(queue);
}

CallList Completions::collect(CompletionQueue& queue) {
  queue.signal.store(0, std::memory_order_relaxed);
  queue.reader = queue.calls.empty() ? Reader::Asleep : Reader::Awake;
  return std::move(queue.calls);
}

bool Completions::is_watched(const Call& call) {
  const CompletionQueue* queue = call.terms.completions;
  return call.state.watched || (queue != nullptr && queue->reader == Reader::Watching);
}

}  // namespace rfaas::detail
