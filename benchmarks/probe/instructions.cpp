// Counts the instructions of a hot verbs call, by single-stepping the unchanged client and worker.
//
// The two take turns. In its turn an end handles what has come, sends, and is stopped as it is
// about to poll for the third time in vain. The least that it ever ran between the second time and
// the third is one idle pass of its waiting loop. Two of those are deducted from each turn, so
// waiting counts for nothing, but entering the loop, leaving it and any work that is put off until
// the queue is empty all count. A poll between two calls of a pipeline is not waiting: the polls in
// vain are counted again whenever the client begins a call or the worker runs the function.

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <map>
#include <ranges>
#include <set>
#include <thread>

#include "base/os/descriptor.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/probe/stepper.hpp"
#include "benchmarks/support/benchmarker.hpp"
#include "benchmarks/support/cores.hpp"

namespace rfaas::bench {
namespace {

constexpr int empty_polls_per_turn = 2;
constexpr std::size_t warmup_turns = 2;
constexpr std::size_t most_steps_per_call = 20'000;
constexpr int most_steps_per_clock = 200;
constexpr std::chrono::seconds outlasts_a_turn{10};

/// The client's count covers this function and all that it calls, and not the check of the result.
[[gnu::noinline]] std::size_t counted_call(const Function& function, base::Bytes in,
                                           base::MutableBytes out, const CallOptions& options) {
  return function.execute(in, out, options);
}

/// The same for a pipeline: takes the result of the oldest call, and starts one in its place.
[[gnu::noinline]] std::size_t counted_exchange(const Function& function, Future& oldest,
                                               base::Bytes in, base::MutableBytes out,
                                               const CallOptions& options) {
  const std::size_t size = oldest.get();
  oldest = function.async(in, out, options);
  return size;
}

/// Called through these, so that the compiler makes no specialised copy at another address.
auto* volatile counted_call_entry = counted_call;
auto* volatile counted_exchange_entry = counted_exchange;

/// Each device's ibv_poll_cq, which is an inline jump into its provider library.
std::set<CodePlace> find_polls() {
  std::vector<std::uint64_t> addresses;
  int count = 0;
  ibv_device** devices = ibv_get_device_list(&count);
  for (ibv_device* device : std::span(devices, static_cast<std::size_t>(count))) {
    if (ibv_context* context = ibv_open_device(device)) {
      addresses.push_back(reinterpret_cast<std::uint64_t>(context->ops.poll_cq));
      ibv_close_device(context);
    }
  }
  if (devices != nullptr) ibv_free_device_list(devices);
  const CodeMap own(::getpid());
  std::set<CodePlace> polls;
  for (const std::uint64_t address : addresses) polls.insert(own.place_of(address));
  return polls;
}

bool is_rdma_core(const CodePlace& place, const std::set<CodePlace>& polls) {
  const std::string name = std::filesystem::path(place.object).filename();
  return name.starts_with("libibverbs.") || name.starts_with("librdmacm.") ||
         std::ranges::count(polls, place.object, &CodePlace::object) != 0;
}

/// An executor loads it from an anonymous file.
bool is_function_library(const CodePlace& place) {
  return place.object.find(".application/") != std::string::npos;
}

struct InstructionCounts {
  std::map<CodePlace, std::int64_t> work;
  std::optional<std::vector<CodePlace>> idle_pass;
  std::size_t calls_begun = 0;
};

class TracedEnd {
 public:
  /// `entry` is the function within which to count, or 0 to count everywhere.
  TracedEnd(pid_t thread, unsigned core, std::uint64_t entry, const std::set<CodePlace>& polls)
      : stepper_(thread), code_(thread), core_(core), entry_(entry), polls_(polls) {}

  /// Runs up to the next poll. The thread was stopped anywhere, perhaps deep in a library.
  void reach_poll() {
    std::vector<std::uint64_t> addresses;
    for (const CodePlace& poll : polls_) {
      if (const auto address = code_.address_of(poll)) addresses.push_back(*address);
    }
    stepper_.run_to(addresses);
  }

  void take_turn(InstructionCounts& tally) {
    // What the other end has posted must have arrived.
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const CoreBinding beside({core_});  // A step then needs no interrupt between cores.
    steps_ = 0;
    empty_polls_ = 0;
    for (;;) {
      const CodePlace place = code_.place_of(stepper_.registers().next);
      if (polls_.contains(place)) {
        if (empty_polls_ == empty_polls_per_turn) break;
        pass_.clear();
        stepper_.run_to(std::array{stepper_.return_address()});
        empty_polls_ = static_cast<int>(stepper_.registers().result) == 0 ? empty_polls_ + 1 : 0;
      } else if (is_rdma_core(place, polls_)) {
        stepper_.run_to(std::array{stepper_.return_address()});
      } else {
        run_own_code(tally, place);
      }
    }
    if (!tally.idle_pass || pass_.size() < tally.idle_pass->size()) tally.idle_pass = pass_;
  }

 private:
  void step() {
    if (++steps_ > most_steps_per_call) {
      throw std::runtime_error("an end does not wait by calling ibv_poll_cq");
    }
    stepper_.step();
  }

  /// The instructions of the vDSO function that begins here, each once. It starts over whenever the
  /// kernel's tick falls into it. Under emulation that is always, and its last few go unseen.
  std::set<CodePlace> read_clock() {
    const std::uint64_t end = stepper_.return_address();
    std::set<CodePlace> seen;
    for (int steps = 0; steps < most_steps_per_clock && stepper_.registers().next != end; ++steps) {
      seen.insert(code_.place_of(stepper_.registers().next));
      stepper_.step_in_real_time();
    }
    stepper_.run_to(std::array{end});
    return seen;
  }

  void run_own_code(InstructionCounts& tally, const CodePlace& place) {
    const Stepper::Registers before = stepper_.registers();
    if (before.next == entry_) {
      frame_ = before.stack;
      ++tally.calls_begun;
    }
    if (before.next == entry_ || is_function_library(place)) {
      steps_ = 0;
      empty_polls_ = 0;
    }
    if (before.stack > frame_) frame_ = 0;
    const auto count = [&](const CodePlace& where) {
      if (entry_ != 0 && frame_ == 0) return;
      ++tally.work[where];
      pass_.push_back(where);
    };
    if (place.object == "[vdso]") {
      std::ranges::for_each(read_clock(), count);
    } else {
      count(place);
      // An instruction with a repeat prefix stops after each repetition.
      while (stepper_.registers().next == before.next) step();
    }
  }

  Stepper stepper_;
  CodeMap code_;
  unsigned core_;
  std::uint64_t entry_;
  const std::set<CodePlace>& polls_;
  std::uint64_t frame_ = 0;
  std::size_t steps_ = 0;
  int empty_polls_ = 0;
  std::vector<CodePlace> pass_;  ///< What has been counted since the last poll.
};

pid_t thread_named(pid_t process, std::string_view name) {
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process))) {
    std::string found;
    std::ifstream(task.path() / "comm") >> found;
    if (found == name) return std::stoi(task.path().filename());
  }
  throw std::runtime_error(fmt::format("the client has no thread {}", name));
}

void send_number(const base::Descriptor& socket, std::int64_t number) {
  if (::send(socket.get(), &number, sizeof number, 0) < 0) base::throw_errno("send a number");
}

std::int64_t receive_number(const base::Descriptor& socket) {
  std::int64_t number = 0;
  base::wait_for(socket.get(), POLLIN, base::after(std::chrono::minutes(15)));
  if (::recv(socket.get(), &number, sizeof number, 0) <= 0) {
    throw std::runtime_error("the client or its tracer has given up");
  }
  return number;
}

/// Makes calls with some number of them in flight, and checks their results.
class CountedCaller {
 public:
  CountedCaller(const Lease& lease, const Workload& workload, std::size_t in_flight)
      : function_(lease.function(workload.function)), options_(workload.call), futures_(in_flight) {
    // The spare one lets a result be checked after the next call has begun.
    while (payloads_.size() <= in_flight) payloads_.emplace_back(lease.pool(), workload.shape());
  }

  /// A turn is as many calls as are in flight.
  void call(std::size_t turns) {
    if (futures_.size() == 1) {
      call_one_by_one(turns);
    } else {
      call_pipelined(turns * futures_.size());
    }
  }

 private:
  CheckedPayload& payload_of(std::size_t number) { return payloads_[number % payloads_.size()]; }

  void call_one_by_one(std::size_t calls) {
    CheckedPayload& payload = payloads_.front();
    for (std::size_t number = 0; number < calls; ++number) {
      payload.stamp(number);
      payload.check_all(counted_call_entry(function_, payload.input(), payload.output(), options_));
    }
  }

  void call_pipelined(std::size_t calls) {
    const std::size_t depth = futures_.size();
    for (std::size_t number = 0; number < depth + calls; ++number) {
      CheckedPayload& payload = payload_of(number);
      Future& future = futures_[number % depth];
      payload.stamp(number);
      if (number < depth) {
        future = function_.async(payload.input(), payload.output(), options_);
      } else {
        payload_of(number - depth)
            .check_all(counted_exchange_entry(function_, future, payload.input(), payload.output(),
                                              options_));
      }
    }
    for (std::size_t number = calls; number < depth + calls; ++number) {
      payload_of(number).check_all(std::exchange(futures_[number % depth], {}).get());
    }
  }

  Function function_;
  CallOptions options_;
  std::vector<CheckedPayload> payloads_;
  std::vector<Future> futures_;
};

/// The traced process. It names its worker, and waits to be told that both are being held.
void make_calls(const Benchmarker& benchmarker, std::size_t in_flight, std::size_t turns,
                const base::Descriptor& tracer) {
  const std::vector<unsigned> cores = allowed_cores();
  Workload workload = benchmarker.workload();
  workload.lease.transport = Transport::Verbs;
  workload.lease.hot_timeout = always_hot;
  cli::ClientFlags flags = benchmarker.client_flags();
  const auto idle = benchmarker.arguments().integer<unsigned>("idle-workers", 0, 4095);
  if (idle) {
    flags.options.local_cores = workload.lease.cores = 1 + *idle;
    flags.options.peer_timeout = workload.lease.load_timeout = std::chrono::minutes(10);
    workload.lease.hot_timeout = outlasts_a_turn;
    workload.call.worker = 0;
  }
  const Client client = [&] {
    const CoreBinding workers_core({cores.back()});
    return flags.connect();
  }();
  const CoreBinding own_core({cores.front()});
  const Lease lease = client.lease(workload.lease);
  if (idle) std::this_thread::sleep_for(2 * outlasts_a_turn);  // The workers fall asleep.
  CountedCaller caller(lease, workload, in_flight);
  const std::int64_t worker = worker_info(lease).thread;
  caller.call((200 + in_flight - 1) / in_flight);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // Its other threads come to rest.
  send_number(tracer, worker);
  receive_number(tracer);
  caller.call(warmup_turns + turns);
}

void print_tallies(const InstructionCounts& client, const InstructionCounts& worker,
                   std::size_t turns) {
  const auto per_call = [&](std::int64_t count) {
    return reports::Cell(static_cast<double>(count) / static_cast<double>(client.calls_begun), 3);
  };
  reports::Table places({"end", "object", "address", "instructions"});
  const auto list = [&](const char* end, const InstructionCounts& tally) {
    std::map<CodePlace, std::int64_t> work = tally.work;
    for (const CodePlace& place : *tally.idle_pass) {
      work[place] -= empty_polls_per_turn * static_cast<std::int64_t>(turns);
    }
    std::int64_t total = 0;
    for (const auto& [place, count] : work) {
      if (count == 0) continue;
      places.add({end, place.object, fmt::format("{:#x}", place.offset), per_call(count)});
      total += count;
    }
    return total;
  };
  const std::int64_t of_client = list("client", client);
  const std::int64_t of_worker = list("worker", worker);
  const std::string totals = as_json({{"instructions", per_call(of_client + of_worker)},
                                      {"client", per_call(of_client)},
                                      {"worker", per_call(of_worker)},
                                      {"client_idle_pass", client.idle_pass->size()},
                                      {"worker_idle_pass", worker.idle_pass->size()}});
  program::print(
      fmt::format("{}, \"places\": {}}}\n", totals.substr(0, totals.rfind('}')), places.json()));
}

}  // namespace

int run_instructions(program::Words words) {
  const Benchmarker benchmarker(
      program::CommandLine(
          "bench_probe instructions",
          "Counts what both ends of a hot verbs call on this machine run outside rdma-core.")
          .option("in-flight", "N", "Calls to keep pending at once (default: 1)")
          .option("idle-workers", "N", "Lease this many more, and name the first in each call"),
      {.repetitions = 32}, words);
  const auto in_flight =
      benchmarker.arguments().integer<std::size_t>("in-flight", 1, 1024).value_or(1);
  const std::size_t turns = (benchmarker.workload().repetitions + in_flight - 1) / in_flight;
  auto [ours, theirs] = base::socket_pair(SOCK_SEQPACKET);
  const pid_t child = ::fork();
  if (child < 0) base::throw_errno("start a client");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ours = {};
    make_calls(benchmarker, in_flight, turns, theirs);
    return 0;
  }
  theirs = {};

  const auto worker_thread = static_cast<pid_t>(receive_number(ours));
  const std::set<CodePlace> polls = find_polls();
  InstructionCounts of_client;
  InstructionCounts of_worker;
  {
    const std::vector<unsigned> cores = allowed_cores();
    TracedEnd worker(worker_thread, cores.back(), 0, polls);
    TracedEnd client(child, cores.front(),
                     in_flight == 1 ? reinterpret_cast<std::uint64_t>(counted_call_entry)
                                    : reinterpret_cast<std::uint64_t>(counted_exchange_entry),
                     polls);
    // It would mistake a client that is being stepped for one that has stopped polling, and poll in
    // its place.
    const Stepper held(thread_named(child, "rfaas-progress"));
    send_number(ours, 0);
    worker.reach_poll();
    InstructionCounts warmup;
    for (std::size_t turn = 0; turn < warmup_turns + turns; ++turn) {
      client.take_turn(turn < warmup_turns ? warmup : of_client);
      worker.take_turn(turn < warmup_turns ? warmup : of_worker);
    }
  }
  int status = 0;
  if (::waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error("the traced client failed");
  }
  if (of_client.calls_begun != turns * in_flight) {
    throw std::runtime_error(fmt::format("the ends fell out of step: {} turns held {} calls", turns,
                                         of_client.calls_begun));
  }
  if (std::ranges::none_of(of_worker.work | std::views::keys, is_function_library)) {
    throw std::runtime_error("the worker was not seen to run the function");
  }
  print_tallies(of_client, of_worker, turns);
  return 0;
}

}  // namespace rfaas::bench
