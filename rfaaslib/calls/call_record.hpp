#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <boost/intrusive/list.hpp>

#include "rdmalib/os/clock.hpp"
#include "rfaas/call.hpp"
#include "rfaaslib/calls/transfer.hpp"

namespace rfaas::detail {

class Worker;

/// One function of a lease's library.
struct Callee {
  std::string name;
  std::uint32_t index = 0;
  std::atomic<bool> brief{false};  ///< What its latest reply said.

  /// Seldom writes, since every calling thread reads this cache line.
  void set_brief(bool is_brief) {
    if (brief.load(std::memory_order_relaxed) != is_brief) {
      brief.store(is_brief, std::memory_order_relaxed);
    }
  }
};

/// One call, from when it is made until its Future is gone. While it is pending it is in one queue,
/// of a worker or else the backlog, and belongs to whoever holds that queue's lock.
struct Call
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  std::atomic<std::uint32_t> ended{0};   ///< 0 or 1, and a futex. At 1 it is its Future's again.
  std::atomic<Worker*> worker{nullptr};  ///< Null in the backlog. Moving it takes both locks.

  /// What starts afresh with each use of the record.
  struct Status {
    std::uint64_t id = 0;  ///< On its worker's connection, or 0 if it is not in flight.
    std::size_t size = 0;  ///< Of the result.
    rdmalib::Deadline deadline = rdmalib::never;
    unsigned retries = 0;
    std::uint8_t depth = 1;  ///< A worker with this many slow calls in flight is not free for it.
    bool pinned = false;     ///< Its worker was chosen by the user.
    bool attended = false;   ///< Its caller goes straight on to wait for it.
    bool slow = false;       ///< It was not known to be brief when it was sent.
    bool stalls = false;     ///< Its transfer advances only while this end polls.
    bool watched = false;    ///< Somebody sleeps on it, or it has a callback.
    bool has_callback = false;
    bool rings_bell = false;             ///< A map sleeps on it among others.
    std::optional<ErrorCode> verdict{};  ///< Timeout or Cancelled, once its executor is stopped.
  } status;

  Callee* callee = nullptr;
  std::size_t input_size = 0;  ///< For those who do not hold the lock.
  Transfer transfer;
  std::optional<Error> error;
  std::function<void(Future)> callback;

  /// Left set while the record is spare, so that a stream of calls counts no references.
  std::shared_ptr<Dispatcher> dispatcher;

  [[nodiscard]] bool has_ended() const { return ended.load(std::memory_order_acquire) != 0; }
};

using CallQueue = boost::intrusive::list<Call>;

/// Records are reused through a cache for each thread, so steady calling allocates nothing.
Call& take_call_record();
void recycle(Call& call) noexcept;

}  // namespace rfaas::detail
