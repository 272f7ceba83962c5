#include "server/executor_manager/share.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/wire/error_names.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rfaas::node {
namespace {

using namespace std::chrono_literals;
using base::Clock;

constexpr std::size_t remembered_shares = 256;
constexpr std::size_t most_cards = 256;
constexpr std::size_t max_release_requests = 1024;
constexpr std::chrono::milliseconds min_token_lifetime = 30s;

/// Text from a client, cut to a size that reports have room for.
std::string shortened(const std::string& text) { return text.substr(0, wire::max_label_size); }

}  // namespace

Share::Share(NodeContext& context, ShareInfo info, Events events)
    : context_(context),
      info_(std::move(info)),
      events_(std::move(events)),
      files_(context.cache, info_.tenant),
      timer_(context.loop) {}

ShareInfo Share::info() const {
  ShareInfo info = info_;
  info.usage.core_time = core_time(Clock::now());
  info.usage.peak_memory_bytes = 0;
  for (const Running& running : oldest_first_) {
    running.executor->add_counters(info.usage);
    running.executor->add_consumption(info.usage, info.activity);
  }
  info.usage.peak_memory_bytes =
      std::max(info.usage.peak_memory_bytes, info_.usage.peak_memory_bytes);
  return info;
}

std::chrono::nanoseconds Share::core_time(base::Deadline now) const {
  if (!info_.claimed || now < counted_until_) return info_.usage.core_time;
  return info_.usage.core_time + (now - counted_until_) * info_.allocation.cores;
}

bool Share::belongs_to(const ClientConnection& client) const {
  return client_.lock().get() == &client;
}

void Share::expire_after(std::chrono::milliseconds wait) {
  timer_.at(base::after(wait), [this] { finish(); });
}

void Share::claim(const std::shared_ptr<ClientConnection>& client, const wire::Acquire& request,
                  bool binds_workers) {
  timer_.cancel();
  client_ = client;
  binds_workers_ = binds_workers;
  info_.claimed = true;
  info_.claimed_at = std::chrono::system_clock::now();
  counted_until_ = Clock::now();
  cores_per_worker_ = std::max(request.cores_per_worker, 1U);
  const auto& [name, user, host, library] = request.label;
  info_.label = {shortened(name), shortened(user), shortened(host), shortened(library)};
  events_.on_changed();
}

void Share::note_failures(const wire::CallsFailed& notice) {
  for (const auto& [code, count] : notice.failures) {
    if (!wire::error_name(code).empty()) info_.activity.failures[code] += count;
  }
  info_.activity.last_error = shortened(notice.last_error);
}

void Share::cancel(const std::string& by) {
  if (const auto client = client_.lock())
    client->peer->notify(wire::ShareCancelled{info_.share, by});
  end(wire::ExitReason::Stopped);
}

void Share::check_order(const wire::StartExecutor& order) {
  if (stop_at_) throw Error(ErrorCode::LeaseEnded, "the share is being released");
  files_.require_complete(order.application.library);
  if (order.workers == 0 || order.workers > room_for_workers()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot start {} workers: the share has cores for {} more",
                            order.workers, room_for_workers()));
  }
  if (find_executor(order.executor) != nullptr) {
    throw Error(ErrorCode::InvalidArgument, "an executor with that id is already running");
  }
  if (rdmalib::find_backend(order.transport) == nullptr || order.cards.size() > most_cards) {
    throw Error(ErrorCode::TransportUnavailable,
                fmt::format("the node knows no transport number {} with {} cards",
                            static_cast<int>(order.transport), order.cards.size()));
  }
}

void Share::start_executor(const wire::StartExecutor& order, std::uint64_t request) {
  check_order(order);
  const std::chrono::milliseconds peer_timeout = client_.lock()->peer->timeout();
  // The client may wait for the lease's other executors to load before it connects to this one.
  const auto token_lifetime = std::max(2 * peer_timeout, min_token_lifetime) +
                              std::clamp(order.load_timeout, 0ms, control::max_peer_timeout);
  const std::uint64_t memory_per_worker = cores_per_worker_ * info_.allocation.memory_mib_per_core;
  Assignment assignment{.id = order.executor,
                        .request = request,
                        .load = {.workers = order.workers,
                                 .transport = order.transport,
                                 .listen_address = client_.lock()->peer->local_address(),
                                 .token_lifetime = token_lifetime,
                                 .hot_timeout = order.hot_timeout,
                                 .memory_mib_per_worker = memory_per_worker,
                                 .application = order.application},
                        .files = &files_,
                        .load_timeout = order.load_timeout,
                        .peer_timeout = peer_timeout,
                        .memory_mib = order.workers * memory_per_worker};
  assignment.load.application.cores_per_worker = cores_per_worker_;
  base::fill_random(assignment.load.token);
  if (binds_workers_)
    assignment.load.cpus = context_.cpus.take(std::size_t{order.workers} * cores_per_worker_);

  const auto place =
      oldest_first_.insert(oldest_first_.end(), {nullptr, order.workers, assignment.load.cpus});
  try {
    context_.cards.assign(order, assignment.load);
    place->executor = std::make_unique<ManagedExecutor>(
        context_.loop, context_.spares, client_, std::move(assignment),
        [this, place](const ExecutorOutcome& outcome) { remove_executor(place, outcome); });
    if (order.is_restart) ++info_.activity.restarts;
  } catch (...) {
    context_.cpus.give_back(place->cpus);
    oldest_first_.erase(place);
    throw;
  }
}

void Share::shrink(const wire::ShrinkShare& order) {
  const auto place = place_of(order.executor);
  const std::uint32_t available =
      place != oldest_first_.end() ? place->workers : room_for_workers();
  if (order.workers > available) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot give back {} workers of {}", order.workers, available));
  }
  const std::uint64_t per_core = info_.allocation.memory_mib_per_core;
  if (place != oldest_first_.end()) {
    place->workers -= order.workers;
    const std::size_t kept =
        std::min(std::size_t{place->workers} * cores_per_worker_, place->cpus.size());
    context_.cpus.give_back(std::span(place->cpus).subspan(kept));
    place->cpus.resize(kept);
    if (place->workers == 0) {
      place->executor->stop(wire::ExitReason::Stopped);
    } else {
      place->executor->limit_memory(per_core * cores_per_worker_ * place->workers);
    }
  }
  const auto now = Clock::now();
  info_.usage.core_time = core_time(now);
  counted_until_ = now;
  info_.allocation.cores -= order.workers * cores_per_worker_;
  context_.capacity.give_back(info_.tenant, {order.workers * cores_per_worker_, per_core});
  events_.on_changed();
}

Share::Place Share::place_of(const wire::Id& executor) {
  return std::ranges::find(oldest_first_, executor,
                           [](const Running& running) { return running.executor->id(); });
}

ManagedExecutor* Share::find_executor(const wire::Id& id) {
  const auto place = place_of(id);
  return place != oldest_first_.end() ? place->executor.get() : nullptr;
}

std::uint32_t Share::room_for_workers() const {
  std::uint32_t idle = info_.allocation.cores / cores_per_worker_;
  for (const Running& running : oldest_first_) idle -= running.workers;
  return idle;
}

void Share::remove_executor(Place place, const ExecutorOutcome& outcome) {
  const KeeperReport& report = outcome.report;
  if (!outcome.error.empty()) info_.activity.last_error = shortened(outcome.error);
  place->executor->add_counters(info_.usage);
  info_.usage.cpu_time += report.cpu_time;
  // The peaks of executors that ran side by side add up. Those of one and its successor do not.
  for (auto later = place; later != oldest_first_.end(); ++later) {
    later->peak_since_start += report.peak_memory_bytes;
  }
  std::uint64_t& earlier = place == oldest_first_.begin() ? info_.usage.peak_memory_bytes
                                                          : std::prev(place)->peak_since_start;
  earlier = std::max(earlier, place->peak_since_start);

  context_.cpus.give_back(place->cpus);
  oldest_first_.erase(place);
  if (stop_at_ && oldest_first_.empty()) finish();
}

void Share::end(wire::ExitReason reason, std::chrono::milliseconds grace, std::uint64_t request) {
  if (request != 0) {
    if (release_requests_.size() == max_release_requests) {
      throw Error(ErrorCode::InvalidArgument, "the share is already being released");
    }
    release_requests_.push_back(request);
  }
  if (oldest_first_.empty()) {
    finish();
    return;
  }
  const base::Deadline stop_at = base::after(grace);
  if (stop_at_ && *stop_at_ <= stop_at) return;
  stop_at_ = stop_at;
  timer_.at(stop_at, [this, reason] {
    for (const Running& running : oldest_first_) running.executor->stop(reason);
  });
}

void Share::finish() {
  info_.usage.core_time = core_time(Clock::now());
  counted_until_ = base::never;
  context_.capacity.give_back(info_.tenant, info_.allocation);

  // Observers hear of the end first, so that whoever the client asks next already knows.
  const auto client = client_.lock();
  const auto record = std::pair(info_.share, info_.usage);
  const std::vector<std::uint64_t> requests = std::move(release_requests_);
  std::exchange(events_.on_ended, nullptr)();
  if (!client) return;
  if (client->ended_shares.size() == remembered_shares) client->ended_shares.pop_back();
  client->ended_shares.push_front(record);
  for (const std::uint64_t request : requests) {
    client->peer->reply(request, wire::Released{record.second});
  }
}

}  // namespace rfaas::node
