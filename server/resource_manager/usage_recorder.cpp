#include "server/resource_manager/usage_recorder.hpp"

#include "common/program/log.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;

/// Unless a query is waiting, a transaction is followed by a pause four times as long, within these
/// bounds: a busy cluster would otherwise keep the disk and a core occupied with tiny ones.
constexpr auto shortest_pause = 50ms;
constexpr auto longest_pause = 1000ms;
constexpr std::size_t max_queries = 256;

}  // namespace

UsageRecorder::UsageRecorder(control::EventLoop& loop, const std::filesystem::path& file)
    : loop_(loop), database_(file), thread_([this] { run(); }) {}

UsageRecorder::~UsageRecorder() {
  {
    const base::Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void UsageRecorder::record(std::span<const wire::ShareRecord> shares,
                           std::function<void()> stored) {
  const base::Lock lock(mutex_);
  const bool was_idle = incoming_.shares.empty() && incoming_.callbacks.empty();
  for (const wire::ShareRecord& share : shares) {
    if (share.state >= wire::ShareState::Running && share.state <= wire::ShareState::Lost) {
      merge(incoming_.shares, share);
    }
  }
  if (stored) incoming_.callbacks.push_back(std::move(stored));
  if (was_idle) changed_.notify_one();
}

void UsageRecorder::give_up_on_silent_shares() {
  const base::Lock lock(mutex_);
  incoming_.give_up = true;
  changed_.notify_one();
}

void UsageRecorder::list(wire::ListUsage query, Listed done) {
  const base::Lock lock(mutex_);
  if (queries_.size() >= max_queries) {
    throw Error(ErrorCode::NoCapacity, "too many queries of usage are waiting; try again later");
  }
  queries_.push_back({std::move(query), std::move(done)});
  changed_.notify_one();
}

void UsageRecorder::run() {
  Writes writes;  // Keeps what a failed transaction held.
  const auto urgent = [this]() RFAAS_REQUIRES(mutex_) { return stopping_ || !queries_.empty(); };
  const auto any = [&]() RFAAS_REQUIRES(mutex_) {
    return urgent() || failing_ || !incoming_.shares.empty() || !incoming_.callbacks.empty() ||
           incoming_.give_up;
  };
  std::chrono::nanoseconds pause{};
  for (bool last = false; !last;) {
    base::Lock lock(mutex_);
    changed_.wait_for(lock, pause, urgent);
    changed_.wait(lock, any);
    Writes fresh = std::exchange(incoming_, {});
    std::optional<Query> query;
    last = stopping_;
    if (!last && !queries_.empty()) {
      query = std::move(queries_.front());
      queries_.pop_front();
    }
    lock.unlock();

    for (const auto& [id, share] : fresh.shares) merge(writes.shares, share);
    std::ranges::move(fresh.callbacks, std::back_inserter(writes.callbacks));
    writes.give_up = writes.give_up || fresh.give_up;
    const auto start = base::Clock::now();
    write(writes);
    pause = failing_ ? longest_pause
                     : std::clamp<std::chrono::nanoseconds>(4 * (base::Clock::now() - start),
                                                            shortest_pause, longest_pause);
    if (query) answer(std::move(*query));
  }
}

void UsageRecorder::write(Writes& writes) {
  try {
    database_.record(writes.shares);
    if (writes.give_up) database_.give_up_on_silent_shares();
  } catch (const Error& error) {
    if (!failing_.exchange(true))
      log::error("{}; the nodes keep their usage meanwhile", error.what());
    return;
  }
  if (failing_.exchange(false)) log::info("the usage database can be written again");
  loop_.post([callbacks = std::exchange(writes, {}).callbacks] {
    for (const auto& stored : callbacks) stored();
  });
}

void UsageRecorder::answer(Query query) {
  control::Outcome<wire::ListUsage::Reply> outcome;
  try {
    outcome = database_.list(query.request);
  } catch (const Error& error) {
    outcome = error;
  }
  loop_.post([done = std::move(query.done), outcome = std::move(outcome)] { done(outcome); });
}

}  // namespace rfaas::cluster
