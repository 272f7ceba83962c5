#include "rfaaslib/leases/launch.hpp"

#include <fmt/core.h>

#include "common/control/ids.hpp"
#include "rfaaslib/leases/client_state.hpp"

namespace rfaas::detail {
namespace {

/// The library would load on another kind of node.
struct UnsuitableNode : Error {
  using Error::Error;
};

/// Whether the fault lies with the node, so that another might do.
bool blames_node(const Error& error) {
  const ErrorCode code = error.code();
  return code == ErrorCode::Unreachable || code == ErrorCode::ExecutorLost ||
         code == ErrorCode::NoCapacity || code == ErrorCode::TransportUnavailable ||
         dynamic_cast<const UnsuitableNode*>(&error) != nullptr;
}

}  // namespace

Launcher::Launcher(std::shared_ptr<const LeaseContext> context, CoreSource& source,
                   std::shared_ptr<const Application> application, wire::LeaseLabel label,
                   std::stop_token stop)
    : context_(std::move(context)),
      source_(source),
      stop_(std::move(stop)),
      application_(std::move(application)),
      label_(std::move(label)),
      lease_(control::random_id()) {}

Executors Launcher::launch(std::span<const unsigned> workers, unsigned least,
                           base::Deadline wait_until, StartupTimes& times) {
  const LeaseOptions& options = context_->options;
  const std::uint64_t memory =
      options.memory_mib == 0 ? 0 : std::max<std::uint64_t>(options.memory_mib / options.cores, 1);
  const unsigned each = options.cores_per_worker;
  CoreRequest demand{.request = {.lease = lease_,
                                 .cores = static_cast<std::uint32_t>(workers.size()) * each,
                                 .min_cores = least * each,
                                 .memory_mib_per_core = memory,
                                 .pin_threads = options.pin_threads,
                                 .cores_per_worker = each,
                                 .label = label_},
                     .library = application_->digest(),
                     .transport = options.transport,
                     .client = &context_->client,
                     .wait_until = wait_until,
                     .avoid = {},
                     .on_asked = {}};
  // The first node that is asked usually agrees, so it gets the next requests without a wait.
  Executors speculative;
  demand.on_asked = [&, first = true](const std::shared_ptr<RemoteShare>& share) mutable {
    if (std::exchange(first, false) && upload_to(*share).is_small()) {
      speculative = start_on(share, workers);
    }
  };
  constexpr std::size_t most_nodes_given_up = 4;
  std::optional<Error> first_failure;
  while (true) {
    Shares shares;
    std::string at_node;
    try {
      return with_typed_errors([&] {
        std::chrono::nanoseconds connecting{};
        {
          const Stopwatch stopwatch(times.submit);
          shares = source_.acquire(demand, stop_, connecting);
        }
        times.submit -= connecting;
        times.connect += connecting;
        return start_all(shares, std::move(speculative), workers, times, at_node);
      });
    } catch (const Error& error) {
      speculative.clear();
      Usage unused;
      release_all(shares, unused);
      const bool is_its_own = error.code() == ErrorCode::SystemError && !at_node.empty();
      if (is_its_own) throw Error(error.code(), fmt::format("node {}: {}", at_node, error.what()));
      if (!blames_node(error)) throw;
      if (!first_failure) first_failure = error;
      if (at_node.empty() || demand.avoid.size() == most_nodes_given_up)
        throw Error(*first_failure);
      demand.avoid.push_back(at_node);
      demand.wait_until = {};
    }
  }
}

/// Asks for executors on the first of the workers, and does not wait for them.
Executors Launcher::start_on(const std::shared_ptr<RemoteShare>& share,
                             std::span<const unsigned> workers) {
  upload_to(*share).send(stop_);
  Executors executors;
  const unsigned each = context_->options.process_per_worker ? 1 : share->workers();
  for (unsigned started = 0; started < share->workers(); started += each) {
    const std::span<const unsigned> own = workers.subspan(started, each);
    executors.push_back(RemoteExecutor::start(context_, share, {own.begin(), own.end()}));
  }
  return executors;
}

/// Every node loads the library at the same time. `executors` were asked for ahead, of a node that
/// may have refused. `at_node` tells which node an exception came from.
Executors Launcher::start_all(const Shares& shares, Executors executors,
                              std::span<const unsigned> workers, StartupTimes& times,
                              std::string& at_node) {
  rdmalib::Prepared prepared;
  {
    const Stopwatch stopwatch(times.submit);
    if (executors.empty() || executors.front()->share() != shares.front()) {
      executors.clear();
      for (const auto& share : shares) {
        at_node = share->node_name();
        std::ranges::move(start_on(share, workers), std::back_inserter(executors));
        workers = workers.subspan(share->workers());
      }
    }
    at_node.clear();
    context_->engine->start();
    context_->supervisor->start();
    prepared = rdmalib::prepare(backend_of(executors.front()->route().transport).kind,
                                context_->client.transport_settings);
    for (const auto& share : shares) {
      at_node = share->node_name();
      upload_to(*share).confirm(stop_);
    }
  }
  {
    const Stopwatch stopwatch(times.spawn_connect);
    load_all(executors, at_node);
  }
  for (auto& executor : executors) {
    at_node = executor->share()->node_name();
    bring_up(executor, times);
  }
  return executors;
}

Upload& Launcher::upload_to(RemoteShare& share) const {
  return share.upload(application_, context_->log.goes_to_stderr());
}

std::optional<wire::Obstacle> Launcher::wait_until_loaded(RemoteExecutor& executor) {
  const auto about = [&](std::string_view problem) {
    return fmt::format("cannot load {} on node {}: {}", application_->name(),
                       executor.share()->node_name(), problem);
  };
  std::optional<wire::Obstacle> obstacle;
  try {
    obstacle = executor.wait_until_loaded(stop_);
  } catch (const Error& error) {
    // Another route may do, which `bring_up` sees to.
    if (error.code() == ErrorCode::TransportUnavailable) return std::nullopt;
    if (error.code() != ErrorCode::LibraryNotLoadable) throw;
    throw Error(error.code(), about(error.what()));
  }
  if (obstacle && !obstacle->unsuitable.empty()) {
    throw UnsuitableNode(ErrorCode::LibraryNotLoadable,
                         about(base::printable(obstacle->unsuitable)));
  }
  return obstacle;
}

/// An executor that finds files missing is replaced, once they have been sent. The libraries that
/// those need may take a further round.
void Launcher::load_all(std::span<std::shared_ptr<RemoteExecutor>> executors,
                        std::string& at_node) {
  const std::size_t most_rounds = 4 + application_->description().dependencies.size();
  for (std::size_t round = 0, blocked = executors.size(); blocked > 0; ++round) {
    blocked = 0;
    for (std::shared_ptr<RemoteExecutor>& executor : executors) {
      at_node = executor->share()->node_name();
      const std::optional<wire::Obstacle> obstacle = wait_until_loaded(*executor);
      if (!obstacle) continue;
      if (round == most_rounds) {
        throw Error(ErrorCode::SystemError,
                    "it loses the files that it is sent (is its TMPDIR being cleaned?)");
      }
      Upload& upload = upload_to(*executor->share());
      upload.add(*obstacle);
      upload.send(stop_);
      upload.confirm(stop_);
      executor = executor->start_again();
      ++blocked;
    }
  }
}

/// Keeps the first table that it is given, before the lease has any other thread that launches.
void Launcher::set_functions(const std::vector<wire::FunctionInfo>& reported) {
  std::deque<Callee>& functions = context_->engine->functions();
  if (!has_functions_) {
    has_functions_ = true;
    for (const wire::FunctionInfo& info : reported) {
      Callee& callee =
          functions.emplace_back(info.name, static_cast<std::uint32_t>(functions.size()));
      callee.has_state = info.has_state;
      callee.signature = info.signature;
    }
  }
  const auto same = [](const wire::FunctionInfo& info, const Callee& callee) {
    return info.name == callee.name && info.signature == callee.signature;
  };
  if (!std::ranges::equal(reported, functions, same)) {
    throw Error(ErrorCode::LibraryNotLoadable, "the library's functions differ from node to node");
  }
}

/// Puts another executor in its place if its route has to give way to the next.
void Launcher::bring_up(std::shared_ptr<RemoteExecutor>& executor, StartupTimes& times) {
  const std::shared_ptr<RemoteShare> share = executor->share();
  while (true) {
    {
      const Stopwatch stopwatch(times.spawn_connect);
      std::string unused;
      load_all({&executor, 1}, unused);
    }
    try {
      set_functions(executor->functions());
      const Stopwatch stopwatch(times.initialize);
      executor->connect(stop_);
      const Route& route = executor->route();
      context_->log(
          route.is_slow && !has_warned_.exchange(true) ? LogLevel::Warning : LogLevel::Detail,
          fmt::format("node {}: using {}, since {}", share->node_name(), route.name(),
                      route.reason));
      return;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::LibraryNotLoadable) {
        throw Error(error.code(), fmt::format("cannot load {} on node {}: {}", application_->name(),
                                              share->node_name(), error.what()));
      }
      if (error.code() != ErrorCode::TransportUnavailable ||
          (executor->route().same_way(share->route()) &&
           !share->take_next_route(error, executor->failed_card()))) {
        throw;
      }
      context_->log(LogLevel::Detail, fmt::format("node {}: {}; trying {}", share->node_name(),
                                                  error.what(), share->route().name()));
    }
    executor = executor->start_again();
  }
}

std::shared_ptr<RemoteExecutor> Launcher::replace(RemoteExecutor& ended) {
  ended.stop();
  ended.share()->choose_routes_again(stop_);
  auto executor = RemoteExecutor::start(context_, ended.share(), ended.workers(), true);
  try {
    StartupTimes unused;
    with_typed_errors([&] { bring_up(executor, unused); });
    return executor;
  } catch (const Error&) {
    executor->stop();
    throw;
  }
}

}  // namespace rfaas::detail
