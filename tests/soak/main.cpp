#include <fmt/core.h>

#include "common/control/peer.hpp"
#include "common/program/command_line.hpp"
#include "tests/soak/soak.hpp"

namespace rfaas::soak {

void fail(const std::string& finding) {
  fmt::print(stderr, "soak_test: {}\n", finding);
  std::_Exit(1);
}

namespace {

int run(program::Words words) {
  const program::Arguments arguments =
      program::CommandLine("soak_test",
                           "Checks every result while a cluster's parties die and stall.")
          .option("transport", "NAME", "shm, tcp, verbs or fabric (shm)")
          .option("fabric-provider", "NAME", "What the nodes are set up for")
          .option("calls", "N", "Go on until this many results were right (50000)")
          .option("faults", "N", "And until this many parties were killed or stopped (16)")
          .option("peer-timeout", "SECONDS", "How long a silent party is waited for (1)")
          .option("seed", "N", "Decides sizes, calls and faults, though not their timing (1)")
          .option("lease-cycles", "N", "Instead, look for leaks over this many leases")
          .option("graphs", "N", "Instead of calls, check this many random graphs of tasks")
          .option("graph-size", "N", "The most tasks, puts and waits in each (200)")
          .option("client-of", "HOST:PORT", "Be one of the clients that a soak starts")
          .option("slot", "N", "Which of them")
          .parse(words);
  Settings settings;
  settings.transport = parse_transport(arguments.text("transport").value_or("shm"));
  settings.fabric_provider = arguments.text("fabric-provider").value_or("");
  settings.seed = arguments.integer<std::uint64_t>("seed").value_or(settings.seed);
  settings.peer_timeout =
      arguments.seconds("peer-timeout", control::min_peer_timeout).value_or(settings.peer_timeout);
  settings.graph_size = arguments.integer<unsigned>("graph-size", 1).value_or(settings.graph_size);
  const auto faults = arguments.integer<std::uint64_t>("faults").value_or(16);

  if (const auto cluster = arguments.text("client-of")) {
    const auto slot = arguments.integer<unsigned>("slot", 0, client_count - 1);
    run_client(settings, *cluster, board().slots[slot.value_or(0)]);
  } else if (const auto cycles = arguments.integer<std::uint64_t>("lease-cycles", 10)) {
    run_lease_cycles(settings, *cycles);
  } else if (const auto graphs = arguments.integer<std::uint64_t>("graphs", 1)) {
    run_graph_storm(settings, *graphs, faults);
  } else {
    run_storm(settings, arguments.integer<std::uint64_t>("calls").value_or(50'000), faults);
  }
  return 0;
}

}  // namespace
}  // namespace rfaas::soak

int main(int argc, char** argv) {
  return rfaas::program::run_main("soak_test", argc, argv, rfaas::soak::run);
}
