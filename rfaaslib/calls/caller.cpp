#include "rfaaslib/calls/caller.hpp"

#include <array>
#include <bit>

#include "base/os/locks.hpp"

namespace rfaas::detail {

constinit thread_local Caller this_caller;

namespace {

constexpr std::uint8_t records_per_batch = 64;

void delete_records(Call* first) {
  while (first != nullptr) delete std::exchange(first, first->next_spare);
}

/// Carries full batches from threads that end calls to threads that make them. It never waits for
/// its lock, which a forked child may find taken for ever.
class SpareCallPool {
 public:
  /// Returns the batch if there is no room for it.
  Call* store(Call* batch) {
    if (!mutex_.try_lock()) return batch;
    if (count_ < batches_.size()) batches_[count_++] = std::exchange(batch, nullptr);
    mutex_.unlock();
    return batch;
  }

  Call* fetch() {
    if (!mutex_.try_lock()) return nullptr;
    Call* batch = count_ > 0 ? batches_[--count_] : nullptr;
    mutex_.unlock();
    return batch;
  }

 private:
  base::Mutex mutex_;
  std::array<Call*, 256> batches_ RFAAS_GUARDED_BY(mutex_){};
  std::size_t count_ RFAAS_GUARDED_BY(mutex_) = 0;
};

SpareCallPool& spare_pool() {
  static SpareCallPool& instance =
      *new SpareCallPool;  // Threads may still use it while the program exits.
  return instance;
}

/// Gives a thread its id and its room for spares, and takes both back when it ends.
class ThreadRegistration {
 public:
  ThreadRegistration() {
    static std::atomic<unsigned> sharers{0};
    for (std::uint64_t taken = ids_taken; bit_ == 0 && ~taken != 0;) {
      const std::uint64_t lowest = ~taken & (taken + 1);
      if (ids_taken.compare_exchange_weak(taken, taken | lowest)) bit_ = lowest;
    }
    const unsigned id = bit_ != 0 ? static_cast<unsigned>(std::countr_zero(bit_)) : sharers++;
    this_caller.id = id % Caller::max_ids;
    this_caller.spare_room = records_per_batch;
  }
  ThreadRegistration(const ThreadRegistration&) = delete;
  ThreadRegistration& operator=(const ThreadRegistration&) = delete;

  ~ThreadRegistration() {
    ids_taken &= ~bit_;
    this_caller.spare_room = 0;
    delete_records(std::exchange(this_caller.spares, nullptr));
  }

 private:
  static inline std::atomic<std::uint64_t> ids_taken{0};
  std::uint64_t bit_ = 0;
};

/// False once the thread is ending: a Future in a static object outlives the main thread's spares.
bool keeps_spares() {
  thread_local const ThreadRegistration registration;
  return this_caller.spare_room != 0 || this_caller.spares != nullptr;
}

}  // namespace

[[gnu::noinline]] Call& take_record_slowly() {
  Call* batch = keeps_spares() ? spare_pool().fetch() : nullptr;
  if (batch == nullptr) return *new Call;
  this_caller.spares = batch->next_spare;
  this_caller.spare_room = 1;
  return *batch;
}

[[gnu::noinline]] void recycle_slowly(Call& call) noexcept {
  call.error.reset();
  if (!keeps_spares()) {
    delete &call;
    return;
  }
  Caller& caller = this_caller;
  if (caller.spare_room == 0) {
    caller.spare_room = records_per_batch;
    delete_records(spare_pool().store(std::exchange(caller.spares, nullptr)));
  }
  --caller.spare_room;
  call.next_spare = std::exchange(caller.spares, &call);
}

}  // namespace rfaas::detail
