#include "rfaaslib/calls/call_record.hpp"

#include <array>
#include <mutex>

namespace rfaas::detail {
namespace {

constexpr std::size_t batch_size = 64;

void delete_all(CallQueue& calls) { calls.clear_and_dispose(std::default_delete<Call>()); }

/// Carries batches from threads that end calls to threads that make them. It never waits for its
/// lock, which a forked child may find taken for ever.
class Depot {
 public:
  void store(CallQueue& batch) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && count_ < batches_.size()) batches_[count_++].swap(batch);
  }
  void fetch(CallQueue& empty) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && count_ > 0) batches_[--count_].swap(empty);
  }

 private:
  std::mutex mutex_;
  std::array<CallQueue, 256> batches_;
  std::size_t count_ = 0;
};

Depot& depot() {
  static Depot& instance = *new Depot;  // Threads may still use it while the program exits.
  return instance;
}

/// Null once the thread is ending: a Future in a static object outlives the main thread's cache.
thread_local CallQueue* spares = nullptr;

CallQueue* make_cache() {
  thread_local struct Cache {
    CallQueue calls;
    Cache() { spares = &calls; }
    ~Cache() {
      spares = nullptr;
      delete_all(calls);
    }
  } cache;
  return spares;
}

[[gnu::noinline]] Call& take_from_afar() {
  CallQueue* cache = spares != nullptr ? spares : make_cache();
  if (cache != nullptr) depot().fetch(*cache);
  if (cache == nullptr || cache->empty()) return *new Call;
  Call& call = cache->front();
  cache->pop_front();
  return call;
}

[[gnu::noinline]] void recycle_afar(Call& call) {
  call.error.reset();
  CallQueue* cache = spares != nullptr ? spares : make_cache();
  if (cache == nullptr) {
    delete &call;
    return;
  }
  if (cache->size() >= batch_size) {
    depot().store(*cache);
    delete_all(*cache);
  }
  cache->push_front(call);
}

}  // namespace

Call& take_call_record() {
  CallQueue* cache = spares;
  if (cache == nullptr || cache->empty()) return take_from_afar();
  Call& call = cache->front();
  cache->pop_front();
  return call;
}

void recycle(Call& call) noexcept {
  CallQueue* cache = spares;
  if (cache == nullptr || cache->size() >= batch_size || call.error) {
    recycle_afar(call);
  } else {
    cache->push_front(call);
  }
}

}  // namespace rfaas::detail
