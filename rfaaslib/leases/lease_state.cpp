#include "rfaaslib/leases/lease_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <set>

#include "rfaaslib/graph/graph.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using base::Clock;
using base::Deadline;
using base::Lock;
using base::never;

/// For the destructors of the workers' state and of the library.
constexpr std::chrono::milliseconds exit_grace = 2s;

void check_cores(unsigned cores, unsigned per_worker) {
  if (cores == 0 || cores > wire::max_lease_cores) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a lease has 1 to {} cores, not {}", wire::max_lease_cores, cores));
  }
  if (per_worker == 0 || cores % per_worker != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} cores are no multiple of cores_per_worker, which is {}", cores,
                            per_worker));
  }
}

LeaseOptions checked(const LeaseOptions& options) {
  const auto require = [](bool condition, const char* rule) {
    if (!condition) throw Error(ErrorCode::InvalidArgument, rule);
  };
  check_cores(options.cores, options.cores_per_worker);
  require(options.min_cores <= options.cores, "min_cores cannot be more than cores");
  if (options.min_cores != 0) check_cores(options.min_cores, options.cores_per_worker);
  require(options.name.size() <= wire::max_label_size, "a lease's name has at most 255 bytes");
  require(options.hot_timeout >= always_hot, "hot_timeout is -1 for always hot, or 0 or more");
  require(options.load_timeout > 0ms, "load_timeout must be more than 0");
  require(options.wait >= 0ms, "wait cannot be negative");
  return options;
}

std::shared_ptr<const Application> read_application(ClientState& client,
                                                    const LeaseOptions& options,
                                                    StartupTimes& times) {
  const Stopwatch stopwatch(times.submit);
  return client.applications.read(options, Trace::is_wanted());
}

wire::LeaseLabel label_of(const ClientState& client, const LeaseOptions& options) {
  std::error_code unknown;
  const std::string library =
      std::filesystem::absolute(options.library, unknown).lexically_normal();
  return {options.name.empty() ? program_invocation_short_name : options.name, client.user,
          client.host,
          library.substr(library.size() - std::min(library.size(), wire::max_label_size))};
}

}  // namespace

LeaseState::LeaseState(std::shared_ptr<ClientState> client, const LeaseOptions& options)
    : client_(std::move(client)),
      context_(std::make_shared<LeaseContext>(LeaseContext{
          .control = &client_->control,
          .client = client_->options,
          .options = checked(options),
          .log = client_->log,
          .engine = std::make_shared<Engine>(client_->pool, client_->log,
                                             proof_timeout_for(client_->options.peer_timeout)),
          .supervisor = std::make_shared<Supervisor>([this] { return recover(); })})),
      launcher_(context_, *client_->source, read_application(*client_, options, times_),
                label_of(*client_, options), ending().token()) {
  const auto reserve_descriptors = [](Transport transport) {
    return std::make_shared<DescriptorReserve>(1, transport);
  };
  engine()->set_graph(std::make_shared<Graph>(
      engine(),
      Graph::Settings{options, client_->pool, client_->options.peer_timeout, reserve_descriptors}));
  try {
    std::unique_ptr<Trace> trace;
    if (Trace::is_wanted())
      trace = std::make_unique<Trace>(label_of(*client_, options).name, client_->log);
    engine()->update([&](Dispatcher& dispatcher) {
      dispatcher.trace_into(std::move(trace));
      dispatcher.failures().on_first = [supervisor = context_->supervisor] { supervisor->wake(); };
    });
    const unsigned least = options.min_cores == 0 ? options.cores : options.min_cores;
    grow(options.cores / cores_per_worker(), least / cores_per_worker(), times_);
  } catch (...) {
    release();
    throw;
  }
}

LeaseState::~LeaseState() {
  try {
    release();
  } catch (const std::exception& error) {
    client_->log(LogLevel::Warning, fmt::format("cannot release a lease: {}", error.what()));
  }
}

// --- What the user asks for.

void LeaseState::hold(const std::shared_ptr<RemoteShare>& share) {
  if (std::find(shares_.rbegin(), shares_.rend(), share) == shares_.rend())
    shares_.push_back(share);
}

/// Returns how many workers they serve.
unsigned LeaseState::adopt(const Executors& executors) {
  std::size_t served = 0;
  for (const auto& executor : executors) {
    hold(executor->share());
    slots_.push_back({.executor = executor});
    executor->open();
    served += executor->workers().size();
  }
  return static_cast<unsigned>(served);
}

void LeaseState::grow(unsigned count, unsigned least, StartupTimes& times) {
  if (ending().has_begun()) throw ending().reason();
  const unsigned size = engine()->size();
  WorkerIndexes workers(count - size);
  std::iota(workers.begin(), workers.end(), size);
  // The lock is free meanwhile: this may be a long wait, and the present executors may fail.
  Executors executors;
  try {
    executors = launcher_.launch(workers, least - size, base::after(context_->options.wait), times);
  } catch (const Error&) {
    if (!ending().has_begun()) throw;
  }
  const Lock lock(mutex_);
  if (ending().has_begun()) throw ending().reason();
  engine()->resize(size + adopt(executors));
}

void LeaseState::shrink(unsigned count) {
  Lock lock(mutex_);
  if (ending().has_begun()) throw ending().reason();
  unsigned busy_below = engine()->size();
  engine()->resize(count);

  // The lock is free meanwhile, since a call that waits may need a new executor first.
  const Error gone(ErrorCode::InvalidArgument, "that worker has been given back");
  const auto retire_all = [&](Dispatcher& dispatcher) {
    dispatcher.poll_all();
    while (busy_below > count && dispatcher.retire(busy_below - 1, gone)) --busy_below;
    return busy_below == count;
  };
  for (Clock::duration pause = 50us; !engine()->update(retire_all);
       pause = std::min<Clock::duration>(2 * pause, 10ms)) {
    lock.unlock();
    pause_until(base::after(pause), ending().token());
    lock.lock();
  }

  discard_successors();
  std::erase_if(unplaced_, [&](unsigned worker) { return worker >= count; });
  for (const Slot& slot : slots_) slot.executor->shrink(count);
  std::erase_if(slots_, [](const Slot& slot) { return slot.executor->workers().empty(); });
  Shares unused = take_unused_shares();
  release_all(unused, usage_, exit_grace);
}

void LeaseState::resize(unsigned cores) {
  check_cores(cores, cores_per_worker());
  const Lock lock(resizing_);
  StartupTimes unused;
  const unsigned count = cores / cores_per_worker();
  const unsigned size = engine()->size();
  if (count > size) grow(count, count, unused);
  if (count < size) shrink(count);
}

void LeaseState::end_all() {
  const Error reason = ending().reason();
  next_failure_report_ = {};
  report_failures();
  engine()->graph().close(reason);
  engine()->update([&](Dispatcher& dispatcher) { dispatcher.refuse_all(reason); });
  discard_successors();
  for (const Slot& slot : slots_) slot.executor->begin_release();
  // A wrapper may have a report to write.
  const LeaseOptions& options = context_->options;
  release_all(shares_, usage_, options.wrapper.empty() ? exit_grace : options.load_timeout);
  for (const Slot& slot : slots_) slot.executor->finish();
  slots_.clear();
}

Usage LeaseState::release() {
  ending().begin(lease_released());
  context_->supervisor->stop();
  Usage usage;
  {
    const Lock lock(mutex_);
    end_all();
    usage = usage_;
  }
  engine()->close();
  engine()->restorer().finish(*engine());
  engine()->callbacks().finish(*engine());
  context_->log.flush();
  return usage;
}

// --- What the supervisor does.

Deadline LeaseState::recover() {
  const Lock lock(mutex_);
  if (ending().has_begun()) {
    end_all();
    return never;
  }
  Deadline next = report_failures();
  for (Slot& slot : slots_) next = std::min(next, recover(slot));
  std::erase_if(slots_, [](const Slot& slot) { return !slot.executor; });
  adopt_successors();

  // A lease that still holds its old cores goes ahead of others that wait, but a quota may leave
  // no room for new ones until the old are back. So it asks both before and after.
  if (Shares unused = take_unused_shares(); !unused.empty()) {
    if (!unused.front()->node().closed()) place_remaining({});
    release_all(unused, usage_, exit_grace);
  }
  if (!without_successor(unplaced_).empty() && Clock::now() >= placement_retry_.due()) {
    const bool stranded = slots_.empty() && placement_retry_.is_first_try();
    if (const auto error =
            place_remaining(stranded ? base::after(context_->options.wait) : Deadline{})) {
      if (!successors_.empty()) {
        discard_successors();  // Their cores are of more use to workers that could start now.
        return Clock::now();
      }
      if (placement_retry_.is_first_try()) {
        refuse(
            without_successor(unplaced_),
            Error(ErrorCode::ExecutorLost,
                  fmt::format("a node is lost or draining, and its workers have found no other: {}",
                              error->what())));
      }
      placement_retry_.put_off(Clock::now());
    }
  }
  return without_successor(unplaced_).empty() ? std::min(next, prepare_successors())
                                              : std::min(next, placement_retry_.due());
}

/// Only the client knows how each call has ended, so it tells one of its nodes. Returns when to
/// come back.
Deadline LeaseState::report_failures() {
  if (Clock::now() < next_failure_report_) return next_failure_report_;
  const auto share = std::ranges::find_if(shares_, [](auto& one) { return !one->node().closed(); });
  if (share == shares_.end()) return never;
  wire::CallsFailed notice =
      engine()->update([](Dispatcher& dispatcher) { return dispatcher.failures().take(); });
  if (notice.failures.empty()) return never;
  notice.share = (*share)->id();
  (*share)->node().session().notify(std::move(notice));
  next_failure_report_ = base::after(200ms);
  return never;
}

/// Empties the slot if its workers have to move.
Deadline LeaseState::recover(Slot& slot) {
  const RemoteShare& share = *slot.executor->share();
  while (share.usable() && !slot.restarts.has_given_up() && slot.executor->ended() &&
         !ending().has_begun()) {
    if (Clock::now() < slot.restarts.due()) return slot.restarts.due();
    restart(slot);
  }
  if (share.usable()) return never;

  slot.executor->retire_if_idle();
  if (!slot.executor->ended()) return base::after(2ms);
  std::ranges::copy(slot.executor->workers(), std::back_inserter(unplaced_));
  placement_retry_ = {};
  slot.executor.reset();
  return never;
}

/// One attempt.
void LeaseState::restart(Slot& slot) {
  using Verdict = RestartPolicy::Verdict;
  Error failure(ErrorCode::LibraryNotLoadable, "it crashes as soon as it is loaded");
  Verdict verdict = slot.restarts.on_ended(slot.executor->crashed_at_start());
  try {
    if (verdict != Verdict::GiveUp) {
      slot.executor = launcher_.replace(*slot.executor);
      slot.restarts.on_started();
      slot.executor->open();
    }
  } catch (const Error& error) {
    if (ending().has_begun() || !slot.executor->share()->usable()) return;
    verdict = slot.restarts.on_failed_start(error.code(), Clock::now());
    failure = error;
  }
  if (verdict == Verdict::GiveUp) {
    failure = Error(ErrorCode::LibraryNotLoadable,
                    fmt::format("gave up on {} after {} failed starts: {}", library_name(),
                                RestartPolicy::most_failed_starts, failure.what()));
  }
  if (verdict != Verdict::TryAgain) refuse(slot.executor->workers(), failure);
}

/// Returns why some are left, if they are.
std::optional<Error> LeaseState::place_remaining(Deadline wait_until) {
  try {
    for (WorkerIndexes left; !(left = without_successor(unplaced_)).empty();) {
      StartupTimes unused;
      left.resize(adopt(launcher_.launch(left, 1, std::exchange(wait_until, {}), unused)));
      std::erase_if(unplaced_,
                    [&](unsigned worker) { return std::ranges::binary_search(left, worker); });
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

/// In rising order.
WorkerIndexes LeaseState::without_successor(WorkerIndexes workers) const {
  std::set<unsigned> taken;
  for (const auto& executor : successors_)
    std::ranges::copy(executor->workers(), std::inserter(taken, taken.end()));
  std::erase_if(workers, [&](unsigned worker) { return taken.contains(worker); });
  std::ranges::sort(workers);
  return workers;
}

/// Calls on a draining node may run on for long, and others could take the free cores meanwhile. So
/// their workers get new executors at once, which wait until the old have ended.
Deadline LeaseState::prepare_successors() {
  // Each executor has successors of its own, so that none waits for another's calls.
  for (const Slot& slot : slots_) {
    const RemoteShare& share = *slot.executor->share();
    if (share.usable() || share.node().closed()) continue;
    for (WorkerIndexes left; !(left = without_successor(slot.executor->workers())).empty();) {
      if (Clock::now() < successor_retry_.due()) return successor_retry_.due();
      try {
        StartupTimes unused;
        for (auto& executor : launcher_.launch(left, 1, {}, unused)) {
          hold(executor->share());
          successors_.push_back(std::move(executor));
        }
      } catch (const Error&) {
        // The error is reported later, if the workers still have no executor by then.
        successor_retry_.put_off(Clock::now());
        return successor_retry_.due();
      }
    }
  }
  successor_retry_ = {};
  return never;
}

/// Also drops those whose own node is going.
void LeaseState::adopt_successors() {
  std::ranges::sort(unplaced_);
  for (auto& executor : successors_) {
    const WorkerIndexes workers = executor->workers();
    if (!executor->share()->usable()) {
      std::exchange(executor, nullptr)->discard();
    } else if (std::ranges::includes(unplaced_, workers)) {
      std::erase_if(unplaced_,
                    [&](unsigned worker) { return std::ranges::binary_search(workers, worker); });
      adopt({std::exchange(executor, nullptr)});
    }
  }
  std::erase(successors_, nullptr);
}

void LeaseState::discard_successors() {
  if (successors_.empty()) return;
  for (const auto& executor : std::exchange(successors_, {})) executor->discard();
  context_->supervisor->wake();
}

void LeaseState::refuse(const WorkerIndexes& workers, const Error& error) {
  if (ending().has_begun()) return;  // The release will refuse them with its own error.
  context_->log(LogLevel::Warning, error.what());
  engine()->update([&](Dispatcher& dispatcher) {
    for (const unsigned worker : workers) dispatcher.refuse(worker, error);
  });
}

Shares LeaseState::take_unused_shares() {
  std::set<const RemoteShare*> used;
  for (const Slot& slot : slots_) used.insert(slot.executor->share().get());
  for (const auto& executor : successors_) used.insert(executor->share().get());
  const auto unused = std::ranges::stable_partition(
      shares_, [&](const auto& share) { return used.contains(share.get()); });
  Shares taken(unused.begin(), unused.end());
  shares_.erase(unused.begin(), unused.end());
  return taken;
}

}  // namespace rfaas::detail
