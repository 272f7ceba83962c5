// What scripts/bench needs beside the benchmarkers: the floors, and the measurements that are not
// the time of one client's calls.

#include <map>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/floors.hpp"

namespace rfaas::bench {
namespace {

constexpr const char* probe_name = "bench_probe";

Times time_floor(const std::string& floor, const PingPong& flags) {
  constexpr Time budget = Time::max();
  if (floor == "spin") return floors::shm_spin(flags.repetitions, budget);
  if (floor == "futex") return floors::shm_wake(flags.repetitions, budget);
  if (floor == "memcpy") return floors::copy(flags.size, flags.repetitions, budget);
  if (floor == "spawn") return floors::spawn(flags.repetitions, budget);
  if (floor == "hash-and-copy") return time_hash_and_copy(flags);
  if (floor == "run") return time_whole_runs(flags);
  if (floor == "socket") return time_socket_floor(flags);
  if (floor == "verbs") return time_verbs_floor(flags);
  throw program::UsageError("there is no probe \"" + floor + '"');
}

int run_probe(program::Words words) {
  const std::map<std::string, int (*)(program::Words), std::less<>> probes{
      {"application", run_application}, {"crowd", run_crowd},
      {"first-calls", run_first_calls}, {"footprint", run_footprint},
      {"fork-join", run_fork_join},     {"instructions", run_instructions},
      {"many-tasks", run_many_tasks},   {"queued", run_queued},
      {"transfer", run_transfer},       {"typed-call", run_typed_call},
      {"verbs-turns", run_verbs_turns}};
  if (!words.empty()) {
    const auto probe = probes.find(words.front());
    if (probe != probes.end()) return probe->second(words.subspan(1));
  }
  std::string choices =
      "A floor: spin, futex, memcpy, spawn, hash-and-copy, run, or with a server socket or verbs. "
      "Or one of these, each with its own --help:";
  for (const auto& probe : probes) choices += ' ' + probe.first;
  program::CommandLine command_line(probe_name, "Takes one measurement for scripts/bench.");
  command_line.positional("PROBE", choices);
  const program::Arguments arguments = PingPong::add_flags(command_line).parse(words);
  const std::string floor = *arguments.text("PROBE");
  const PingPong flags(arguments);
  if (flags.serve) {
    if (floor == "socket") serve_socket_floor(flags);
    if (floor == "verbs") serve_verbs_floor(flags);
    throw program::UsageError("only socket and verbs have a server");
  }
  flags.report(time_floor(floor, flags));
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main(rfaas::bench::probe_name, argc, argv, rfaas::bench::run_probe);
}
