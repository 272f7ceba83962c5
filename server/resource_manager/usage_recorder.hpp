#pragma once

#include <condition_variable>
#include <deque>
#include <span>
#include <thread>

#include "base/os/locks.hpp"
#include "common/control/peer.hpp"
#include "server/resource_manager/usage_database.hpp"

namespace rfaas::cluster {

/// The usage database on a thread of its own, so that no lease waits for a disk. What comes in
/// during one transaction shares the next. Callbacks run on the loop.
class UsageRecorder {
 public:
  using Listed = std::function<void(const control::Outcome<wire::ListUsage::Reply>&)>;

  /// Throws Error.
  UsageRecorder(control::EventLoop& loop, const std::filesystem::path& file);

  /// Writes what is left.
  ~UsageRecorder();

  /// Skips shares that never ran. It tries until it succeeds, and then calls `stored`, if given.
  void record(std::span<const wire::ShareRecord> shares, std::function<void()> stored = {});

  /// See UsageDatabase.
  void give_up_on_silent_shares();

  /// The answer covers all that was given to `record` before.
  void list(wire::ListUsage query, Listed done);

  /// Whether the last write failed.
  [[nodiscard]] bool failing() const { return failing_; }

 private:
  struct Writes {
    ShareRecords shares;
    std::vector<std::function<void()>> callbacks;
    bool give_up = false;
  };
  struct Query {
    wire::ListUsage request;
    Listed done;
  };

  void run();
  void write(Writes& writes);
  void answer(Query query);

  control::EventLoop& loop_;
  UsageDatabase database_;
  std::atomic<bool> failing_ = false;

  base::Mutex mutex_;
  std::condition_variable_any changed_;
  Writes incoming_ RFAAS_GUARDED_BY(mutex_);
  std::deque<Query> queries_ RFAAS_GUARDED_BY(mutex_);
  bool stopping_ RFAAS_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace rfaas::cluster
