#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

// Clang checks these annotations with -Wthread-safety, which the lint turns on.
#ifdef __clang__
#define RFAAS_ANNOTATION(text) __attribute__((text))
#else
#define RFAAS_ANNOTATION(text)
#endif
#define RFAAS_CAPABILITY RFAAS_ANNOTATION(capability("mutex"))
#define RFAAS_SCOPED_CAPABILITY RFAAS_ANNOTATION(scoped_lockable)
#define RFAAS_GUARDED_BY(lock) RFAAS_ANNOTATION(guarded_by(lock))
#define RFAAS_REQUIRES(...) RFAAS_ANNOTATION(requires_capability(__VA_ARGS__))
#define RFAAS_EXCLUDES(...) RFAAS_ANNOTATION(locks_excluded(__VA_ARGS__))
#define RFAAS_ACQUIRE(...) RFAAS_ANNOTATION(acquire_capability(__VA_ARGS__))
#define RFAAS_TRY_ACQUIRE(...) RFAAS_ANNOTATION(try_acquire_capability(__VA_ARGS__))
#define RFAAS_RELEASE(...) RFAAS_ANNOTATION(release_capability(__VA_ARGS__))
#define RFAAS_NO_LOCK_ANALYSIS RFAAS_ANNOTATION(no_thread_safety_analysis)

namespace base {

/// std::mutex, which libstdc++ does not annotate. Wait on it with std::condition_variable_any.
class RFAAS_CAPABILITY Mutex {
 public:
  void lock() RFAAS_ACQUIRE() { mutex_.lock(); }
  bool try_lock() RFAAS_TRY_ACQUIRE(true) { return mutex_.try_lock(); }
  void unlock() RFAAS_RELEASE() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

/// A lock for short sections that are seldom contended: unlocking is a plain store.
class RFAAS_CAPABILITY SpinLock {
 public:
  void lock() RFAAS_ACQUIRE() {
    if (!take()) lock_contended();
  }

  /// Gives way to a thread that waits in `lock`.
  bool try_lock() RFAAS_TRY_ACQUIRE(true) {
    return !wanted() && !held_.load(std::memory_order_relaxed) && take();
  }

  void unlock() RFAAS_RELEASE() { held_.store(false, std::memory_order_release); }

  /// Whether another thread spins in `lock`.
  [[nodiscard]] bool wanted() const { return waiters_.load(std::memory_order_relaxed) != 0; }

 private:
  bool take() { return !held_.exchange(true, std::memory_order_acquire); }
  void lock_contended();

  std::atomic<bool> held_{false};
  std::atomic<std::uint16_t> waiters_{0};
};

/// Holds a lock for a scope. It can be let go for a while inside that scope.
template <class Lockable>
class RFAAS_SCOPED_CAPABILITY Lock {
 public:
  explicit Lock(Lockable& lockable) RFAAS_ACQUIRE(lockable) : held_(lockable) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() RFAAS_RELEASE() {}  // NOLINT(modernize-use-equals-default): it must be annotated.

  void lock() RFAAS_ACQUIRE() { held_.lock(); }
  void unlock() RFAAS_RELEASE() { held_.unlock(); }

 private:
  std::unique_lock<Lockable> held_;
};

}  // namespace base
