#include "rfaaslib/leases/lease_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using rdmalib::Clock;
using rdmalib::Deadline;
using rdmalib::never;
using Lock = std::lock_guard<std::mutex>;

/// For the destructors of the workers' state and of the library.
constexpr std::chrono::milliseconds exit_grace = 2s;
constexpr unsigned most_failed_starts = 3;

void check_cores(unsigned cores) {
  if (cores >= 1 && cores <= wire::max_lease_cores) return;
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("a lease has 1 to {} cores, not {}", wire::max_lease_cores, cores));
}

LeaseOptions checked(const LeaseOptions& options) {
  const auto require = [](bool condition, const char* rule) {
    if (!condition) throw Error(ErrorCode::InvalidArgument, rule);
  };
  check_cores(options.cores);
  require(options.min_cores <= options.cores, "min_cores cannot be more than cores");
  require(options.hot_timeout >= always_hot, "hot_timeout is -1 for always hot, or 0 or more");
  require(options.load_timeout > 0ms, "load_timeout must be more than 0");
  require(options.wait >= 0ms, "wait cannot be negative");
  return options;
}

std::shared_ptr<const LibraryFile> read_library(ClientState& client, const LeaseOptions& options,
                                                StartupTimes& times) {
  const Stopwatch stopwatch(times.submit);
  return client.libraries.read(options.library);
}

Error no_workers() { return {ErrorCode::ExecutorLost, "the lease has no workers left"}; }

}  // namespace

LeaseState::LeaseState(std::shared_ptr<ClientState> client, const LeaseOptions& options)
    : client_(std::move(client)),
      context_(std::make_shared<LeaseContext>(
          LeaseContext{.control = &client_->control,
                       .client = client_->options,
                       .options = checked(options),
                       .log = client_->log,
                       .dispatcher = std::make_shared<Dispatcher>(client_->pool, client_->log),
                       .keeper = std::make_shared<Keeper>([this] { return mend(); })})),
      launcher_(context_, *client_->source, read_library(*client_, options, times_),
                stop_.get_token()) {
  try {
    grow(options.cores, options.min_cores == 0 ? options.cores : options.min_cores, times_);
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

/// Returns how many seats they fill.
unsigned LeaseState::adopt(const Executors& executors) {
  std::size_t filled = 0;
  for (const auto& executor : executors) {
    if (shares_.empty() || shares_.back() != executor->share()) {
      shares_.push_back(executor->share());
    }
    posts_.push_back({.executor = executor});
    executor->open();
    filled += executor->seats().size();
  }
  return static_cast<unsigned>(filled);
}

void LeaseState::grow(unsigned cores, unsigned least, StartupTimes& times) {
  if (stop_.stop_requested()) throw lease_released();
  const auto size = static_cast<unsigned>(dispatcher()->workers().size());
  std::vector<Worker*> seats;
  for (unsigned i = size; i < cores; ++i) seats.push_back(&dispatcher()->seat(i));
  // The lock is free meanwhile: this may be a long wait, and the present workers need mending.
  const Executors executors =
      launcher_.launch(seats, least - size, rdmalib::after(context_->options.wait), times);
  const Lock lock(mutex_);
  if (stop_.stop_requested()) throw lease_released();
  dispatcher()->set_size(size + adopt(executors));
  dispatcher()->review(no_workers());
}

void LeaseState::shrink(unsigned cores) {
  std::unique_lock lock(mutex_);
  if (stop_.stop_requested()) throw lease_released();
  const std::span<Worker* const> leaving = dispatcher()->workers().subspan(cores);
  dispatcher()->set_size(cores);
  dispatcher()->review(last_refusal_.value_or(no_workers()));

  // The lock is free meanwhile, since a call that waits may need a new executor first.
  const Error gone(ErrorCode::InvalidArgument, "that worker has been given back");
  const auto emptied = [&](Worker* worker) { return worker->refuse_if_empty(gone); };
  for (Clock::duration pause = 50us; !std::ranges::all_of(leaving, emptied);
       pause = std::min<Clock::duration>(2 * pause, 10ms)) {
    lock.unlock();
    pause_until(rdmalib::after(pause), stop_.get_token());
    lock.lock();
  }

  std::erase_if(vacant_, [&](const Worker* worker) { return worker->index() >= cores; });
  for (const Post& post : posts_) post.executor->shed(cores);
  std::erase_if(posts_, [](const Post& post) { return post.executor->seats().empty(); });
  Shares unused = take_unused_shares();
  release_all(unused, usage_, exit_grace);
}

void LeaseState::resize(unsigned cores) {
  check_cores(cores);
  const Lock lock(resizing_);
  StartupTimes unused;
  const std::size_t size = dispatcher()->workers().size();
  if (cores > size) grow(cores, cores, unused);
  if (cores < size) shrink(cores);
}

Usage LeaseState::release() {
  stop_.request_stop();
  context_->keeper->stop();
  Usage usage;
  {
    const Lock lock(mutex_);
    dispatcher()->refuse_all(lease_released());
    for (const Post& post : posts_) post.executor->begin_release();
    release_all(shares_, usage_, exit_grace);
    for (const Post& post : posts_) post.executor->finish();
    posts_.clear();
    dispatcher()->close();
    usage = usage_;
  }
  dispatcher()->finish_callbacks();
  context_->log.flush();
  return usage;
}

// --- What the keeper does.

Deadline LeaseState::mend() {
  const Lock lock(mutex_);
  Deadline next = never;
  for (Post& post : posts_) next = std::min(next, mend(post));
  std::erase_if(posts_, [](const Post& post) { return !post.executor; });

  // A lease that still holds its old cores goes ahead of others that wait, but a quota may leave
  // no room for new ones until the old are back. So it asks both before and after.
  if (Shares unused = take_unused_shares(); !unused.empty()) {
    if (!unused.front()->node().closed()) fill_vacancies({});
    release_all(unused, usage_, exit_grace);
  }
  if (!vacant_.empty() && vacancy_retry_.due()) {
    const bool stranded = posts_.empty() && vacancy_retry_.first();
    if (const auto error =
            fill_vacancies(stranded ? rdmalib::after(context_->options.wait) : Deadline{})) {
      if (vacancy_retry_.first()) {
        refuse(
            vacant_,
            Error(ErrorCode::ExecutorLost,
                  fmt::format("a node is lost or draining, and its workers have found no other: {}",
                              error->what())));
      }
      vacancy_retry_.put_off();
    }
  }
  return std::min(next, vacant_.empty() ? never : vacancy_retry_.at);
}

/// Empties the post if its workers have to move.
Deadline LeaseState::mend(Post& post) {
  const Deadline stop_deadline = post.executor->end_if_overdue();
  const Share& share = *post.executor->share();
  while (share.usable() && !post.given_up && post.executor->ended() && !stop_.stop_requested()) {
    if (!post.retry.due()) return post.retry.at;
    restart(post);
  }
  if (share.usable()) return stop_deadline;

  post.executor->retire_if_idle();
  if (!post.executor->ended()) return rdmalib::after(2ms);
  const std::vector<Worker*>& seats = post.executor->seats();
  vacant_.insert(vacant_.end(), seats.begin(), seats.end());
  vacancy_retry_ = {};
  post.executor.reset();
  return never;
}

/// One attempt. Only the library's own failures lead to giving up: a shortage may pass.
void LeaseState::restart(Post& post) {
  std::string reason = "it crashes as soon as it is loaded";
  if (std::exchange(post.fresh, false)) {
    post.failures = post.executor->died_young() ? post.failures + 1 : 0;
  }
  try {
    if (post.failures < most_failed_starts) {
      post = {.executor = launcher_.replace(*post.executor), .failures = post.failures};
      post.executor->open();
      dispatcher()->review(no_workers());
      return;
    }
  } catch (const Error& error) {
    if (stop_.stop_requested() || !post.executor->share()->usable()) return;
    if (error.code() != ErrorCode::LibraryNotLoadable) {
      if (++post.mishaps == most_failed_starts) refuse(post.executor->seats(), error);
      post.retry.put_off();
      return;
    }
    if (++post.failures < most_failed_starts) return;
    reason = error.what();
  }
  post.given_up = true;
  refuse(post.executor->seats(), Error(ErrorCode::LibraryNotLoadable,
                                       fmt::format("gave up on {} after {} failed starts: {}",
                                                   library_name(), most_failed_starts, reason)));
}

void LeaseState::Retry::put_off() {
  pause = std::clamp<Clock::duration>(2 * pause, 50ms, 5s);
  at = Clock::now() + pause;
}

/// Returns why some are left, if they are.
std::optional<Error> LeaseState::fill_vacancies(Deadline wait_until) {
  std::ranges::sort(vacant_, {}, &Worker::index);
  try {
    while (!vacant_.empty()) {
      StartupTimes unused;
      const unsigned filled =
          adopt(launcher_.launch(vacant_, 1, std::exchange(wait_until, {}), unused));
      vacant_.erase(vacant_.begin(), vacant_.begin() + filled);
      dispatcher()->review(no_workers());
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

void LeaseState::refuse(std::span<Worker* const> seats, const Error& error) {
  if (stop_.stop_requested()) return;  // The release is about to give the better reason.
  context_->log(LogLevel::Warning, error.what());
  last_refusal_ = error;
  for (Worker* worker : seats) worker->refuse(error);
  dispatcher()->review(error);
}

Shares LeaseState::take_unused_shares() {
  std::set<const Share*> used;
  for (const Post& post : posts_) used.insert(post.executor->share().get());
  const auto unused = std::ranges::stable_partition(
      shares_, [&](const auto& share) { return used.contains(share.get()); });
  Shares taken(unused.begin(), unused.end());
  shares_.erase(unused.begin(), unused.end());
  return taken;
}

}  // namespace rfaas::detail
