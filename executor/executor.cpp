#include "executor/executor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "base/os/process.hpp"
#include "common/loader/elf.hpp"
#include "executor/affinity.hpp"
#include "executor/faults.hpp"
#include "executor/worker_output.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rfaas::executor {
namespace {

using rdmalib::TransportError;
using rdmalib::TransportKind;

/// Ends the process with no call to blame: the client finds its executor lost.
[[noreturn]] void give_up(std::string_view reason) {
  if (!reason.empty()) fmt::print(stderr, "executor: {}\n", reason);
  ::kill(::getpid(), SIGKILL);
  ::_exit(1);  // The first process of a container cannot kill itself.
}

/// Runs a part of a worker's thread.
template <class Step>
void or_give_up(Step step) {
  try {
    step();
  } catch (const TransportError& error) {
    // The client may not have seen the connection fail, but it will hear that the process ended.
    give_up(error.cause() == TransportError::Cause::Disconnected ? "" : error.what());
  } catch (const std::exception& error) {
    give_up(error.what());
  } catch (...) {
    give_up("a function ended its worker's thread");
  }
}

std::map<TransportKind, rdmalib::Prepared> prepare_transports() {
  const rdmalib::Settings settings = rdmalib::complete_settings({}, wire::settings_prefix);
  std::map<TransportKind, rdmalib::Prepared> prepared;
  for (const rdmalib::Backend& backend : rdmalib::backends()) {
    prepared[backend.kind] = rdmalib::prepare(backend.kind, settings);
  }
  return prepared;
}

base::Descriptor make_eventfd() {
  return base::own(::eventfd(0, EFD_CLOEXEC), "create an eventfd");
}

eventfd_t read_eventfd(const base::Descriptor& descriptor) {
  eventfd_t count = 0;
  if (::eventfd_read(descriptor.get(), &count) != 0) {
    base::throw_errno("read the executor's own descriptor, which a function has closed");
  }
  return count;
}

/// The status page stays mapped until the process ends, for a fault may come at any time.
std::span<wire::WorkerStatus> map_status(const base::Descriptor& file, std::uint32_t workers) {
  const std::size_t size = sizeof(wire::ExecutorStatus) + workers * sizeof(wire::WorkerStatus);
  if (base::sealed_size(file.get()) < size) {
    throw Error(ErrorCode::ProtocolError, "the status page is too small");
  }
  void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) base::throw_errno("map the status page");
  auto* status = static_cast<wire::ExecutorStatus*>(page);
  const std::span of_workers(reinterpret_cast<wire::WorkerStatus*>(status + 1), workers);
  record_faults(*status, of_workers);
  return of_workers;
}

}  // namespace

Executor::Executor(ManagerLink& manager, std::optional<LeaseOrder> order)
    : manager_(manager),
      finished_(make_eventfd()),
      flush_timer_{.start = make_eventfd()},
      resumed_(order.has_value()),
      given_(order ? std::move(*order) : LeaseOrder{}) {}

/// Returns what `step` does. If that throws, the manager is told why, and it returns false.
template <class Step>
bool Executor::or_refuse(Step step) {
  wire::Failure failure;
  try {
    return step();
  } catch (const Error& error) {
    failure = {error.code(), error.what()};
  } catch (const TransportError& error) {
    failure = {ErrorCode::TransportUnavailable, error.what()};
  } catch (const std::bad_alloc& error) {
    failure = {ErrorCode::OutOfMemory, error.what()};
  } catch (const std::exception& error) {
    failure = {ErrorCode::SystemError, error.what()};
  }
  manager_.send(failure);
  early_exit_ = 1;
  return false;
}

int Executor::run() {
  std::jthread first([this] { or_give_up([this] { run_first_thread(); }); });
  order_taken_.acquire();
  if (restart_) {
    first.join();
    or_refuse([this]() -> bool { restart(manager_, given_, restart_->first, restart_->second); });
  }
  if (early_exit_) return *early_exit_;
  serve_manager_until_exit();
  return 0;
}

int Executor::run_on_this_thread() {
  std::jthread serving([this] {
    order_taken_.acquire();
    if (!early_exit_) serve_manager_until_exit();
  });
  or_give_up([this] { run_first_thread(); });
  serving.join();
  return early_exit_.value_or(0);
}

void Executor::serve_manager_until_exit() {
  or_give_up([this] {
    for (std::uint64_t running = order_.workers; running > 0;) running -= serve_manager();
  });
}

void Executor::run_first_thread() {
  const unsigned home = base::current_numa_node();
  auto worker = std::make_unique<Worker>(0);
  std::map<TransportKind, rdmalib::Prepared> prepared;
  if (!resumed_ && !base::wait_for(manager_.descriptor(), POLLIN, base::Deadline{})) {
    prepared = prepare_transports();
    Library::warm_up();
  }
  if (!or_refuse([this] { return take_order(); })) {
    order_taken_.release();
    return;
  }
  for (std::uint32_t index = 1; index < order_.workers; ++index) {
    other_threads_.emplace_back([this, index] {
      or_give_up([&] {
        place(index);
        work(index, std::make_unique<Worker>(index));
      });
    });
  }
  order_taken_.release();

  place(0);
  const bool moved = base::current_numa_node() != home;
  std::erase_if(prepared, [&](const auto& one) { return moved || one.first != order_.transport; });
  if (moved) {
    worker.reset();
    worker = std::make_unique<Worker>(0);
  }
  work(0, std::move(worker));
}

/// An unbound worker at least starts near its card, and so has its buffers there.
void Executor::place(std::uint32_t index) const {
  const std::size_t each = order_.cpus.size() / order_.workers;
  if (each > 0) {
    bind_to_cpus(std::span(order_.cpus).subspan(index * each, each));
  } else if (index < order_.card_of_worker.size()) {
    move_among(order_.cards.at(order_.card_of_worker[index]).near_cpus);
  }
}

/// Answers the manager, unless it is to start again. False if there is nothing to serve.
bool Executor::take_order() {
  if (!resumed_ && !receive_order()) return false;
  const base::FileView library(order_.folder + "/" + order_.application.library);
  if (!resumed_ && !prepare_environment(library.bytes())) return false;
  load(library.bytes());
  return true;
}

bool Executor::receive_order() {
  auto frame = manager_.receive();
  if (!frame) {
    early_exit_ = 0;
    return false;
  }
  given_.load = wire::decode<wire::Load>(frame->body);
  given_.descriptors = std::move(frame->descriptors);
  if (frame->type != wire::Load::type || order_.version != wire::protocol_version ||
      given_.descriptors.empty() || order_.workers == 0) {
    throw Error(ErrorCode::ProtocolError,
                "the executor program and its manager come from different releases");
  }
  return true;
}

/// False if this run of the program cannot load the library.
bool Executor::prepare_environment(base::Bytes library) {
  enter_working_folder(order_);
  LoadPlan plan = plan_load(order_, library);
  if (plan.obstacle) {
    manager_.send(wire::Loaded{.obstacle = plan.obstacle});
    early_exit_ = 0;
    return false;
  }
  given_.dependencies = std::move(plan.dependencies);
  Variables changes = variables_to_change(order_.application);
  if (changes.empty() && plan.loader_variables.empty() && order_.application.wrapper.empty()) {
    return true;
  }
  restart_.emplace(std::move(changes), std::move(plan.loader_variables));
  return false;
}

void Executor::load(base::Bytes library) {
  for (auto& status : map_status(given_.descriptors[0], order_.workers)) {
    controls_.emplace_back(status, flush_timer_);
  }
  const std::string path = order_.folder + "/" + order_.application.library;
  if (given_.descriptors.size() > 1) {
    std::vector<std::string> libraries{path};
    for (const ChosenCopy& copy : given_.dependencies) libraries.push_back(copy.path);
    label_output(std::move(given_.descriptors[1]), libraries);
  }
  given_.descriptors.clear();
  tasks_ = new TaskContext(order_);
  // It outlives this object, and a leak checker must still find it at exit.
  [[maybe_unused]] static TaskContext* volatile reachable = nullptr;
  reachable = tasks_;

  library_.emplace(path, loader::symbols_of(library).functions, given_.dependencies);
  wire::Loaded loaded{.functions = library_->functions()};
  // One group, since a connection that fails ends the whole process.
  rdmalib::TransportOptions options{
      .settings = order_.settings, .group = 1, .expected_connections = order_.workers};
  for (std::uint32_t i = 0; i < order_.workers; ++i) {
    const std::uint32_t card = i < order_.card_of_worker.size() ? order_.card_of_worker[i] : 0;
    if (card < order_.cards.size()) options.card = order_.cards[card];
    listeners_.push_back(rdmalib::listen(order_.transport, order_.listen_address, options));
    const rdmalib::Endpoint& endpoint = listeners_.back()->endpoint();
    loaded.workers.push_back({endpoint.address, endpoint.port, endpoint.tcp, card});
  }
  manager_.send(loaded);
  token_expiry_ = base::after(order_.token_lifetime);
}

void Executor::work(std::uint32_t index, std::unique_ptr<Worker> worker) {
  print_as_worker(index);
  auto connection = listeners_[index]->accept(order_.token, token_expiry_);
  listeners_[index].reset();
  if (!connection) give_up("the client did not connect before its token expired");
  const WorkerSettings settings{.hot_timeout = order_.hot_timeout,
                                .buffer_allowance = (order_.memory_mib_per_worker << 20) / 32,
                                .may_hold_replies = has_process_fence_,
                                .traced = order_.application.traced,
                                .tasks = tasks_};
  worker->serve(std::move(connection), *library_, settings, controls_[index],
                Meter(controls_[index].status(), process_start_));
  worker.reset();
  ::eventfd_write(finished_.get(), 1);
}

/// Waits for one event, and returns how many workers have finished.
std::uint64_t Executor::serve_manager() {
  std::array<pollfd, 3> events{{{manager_.descriptor(), POLLIN, 0},
                                {finished_.get(), POLLIN, 0},
                                {flush_timer_.start.get(), POLLIN, 0}}};
  if (::poll(events.data(), events.size(), flush_timer_.running ? 1 : -1) < 0) return 0;
  if (events[0].revents != 0) answer_manager();
  if (events[2].revents != 0) read_eventfd(flush_timer_.start);
  if (flush_timer_.running) flush_held_replies();
  return events[1].revents != 0 ? read_eventfd(finished_) : 0;
}

void Executor::answer_manager() {
  const auto frame = manager_.receive();
  if (!frame) give_up({});
  if (frame->type == wire::Probe::type) manager_.send(wire::Probe{});
  if (frame->type == wire::Halt::type) {
    halt(wire::decode<wire::Halt>(frame->body));
    give_up({});
  }
  if (frame->type == wire::WithdrawCalls::type) {
    auto request = wire::decode<wire::WithdrawCalls>(frame->body);
    for (wire::Withdrawal& calls : request.calls) {
      if (calls.worker < controls_.size()) controls_[calls.worker].withdraw(calls);
    }
    manager_.send(request);
  }
}

/// The timer runs on for a while, so that workers seldom have to start it.
void Executor::flush_held_replies() {
  constexpr unsigned most_idle_ticks = 20;
  bool any = false;
  for (WorkerControl& control : controls_) any = control.flush_if_stalled() || any;
  idle_ticks_ = any ? 0 : idle_ticks_ + 1;
  if (idle_ticks_ < most_idle_ticks) return;
  idle_ticks_ = 0;
  flush_timer_.running = false;
  process_fence();
  if (std::ranges::any_of(controls_, &WorkerControl::holds_replies)) flush_timer_.running = true;
}

}  // namespace rfaas::executor
