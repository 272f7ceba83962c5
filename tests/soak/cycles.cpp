#include <fmt/core.h>

#include "base/text.hpp"
#include "common/program/main.hpp"
#include "tests/soak/cluster.hpp"
#include "tests/soak/job.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::soak {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool memory_is_reused = false;
#else
constexpr bool memory_is_reused = true;
#endif

/// One process under watch.
struct Subject {
  std::string name;
  pid_t process = 0;
  std::uint64_t allowance_kib = 0;  ///< For caches and the heap's slack, however long the run.
  Footprint footprint{};
  std::uint64_t memory_kib = 0;

  void sample() {
    footprint = Footprint::at_rest(process);
    memory_kib = test::status_figure(process, "RssAnon");
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{}, {} KiB private", footprint.text(), memory_kib);
  }
};

void require_flat(const Subject& early, const Settings& settings) {
  require_return(early.name, early.process, early.footprint, settings.bound());
  Subject late = early;
  late.sample();
  program::print(
      fmt::format("{}\n  early: {}\n  late:  {}\n", early.name, early.text(), late.text()));
  if (memory_is_reused && late.memory_kib > early.memory_kib + early.allowance_kib) {
    throw std::runtime_error(
        fmt::format("{} has grown by more than {} KiB", early.name, early.allowance_kib));
  }
}

void cycle(const Client& client, const Settings& settings, Random& random, std::uint64_t count) {
  for (; count > 0; --count) {
    const Lease lease = client.lease({.library = test::library("soak_functions"),
                                      .cores = random.from_one_to(Cluster::cores_per_node),
                                      .transport = settings.transport,
                                      .hot_timeout = 0ms,
                                      .wait = settings.bound()});
    if (!every_worker_serves(lease, random)) throw std::runtime_error("a fresh lease failed");
  }
  client.pool().trim();
}

/// Compares the state after a tenth of the cycles with that after all.
void compare_early_and_late(Cluster& cluster, const Settings& settings, std::uint64_t cycles) {
  const Client client = Client::connect(cluster.address());
  Random random(settings.seed);
  // The client's heap may keep its largest payloads, and SQLite's page cache fills up to 2 MB.
  std::vector<Subject> subjects{
      {"the client", ::getpid(), 4096},
      {"the resource manager", cluster.servers().front().process().id(), 4096},
      {"the executor manager", cluster.servers().back().process().id(), 512}};

  const Clock::time_point start = Clock::now();
  cycle(client, settings, random, cycles / 10);
  cluster.await_spares();
  for (Subject& subject : subjects) subject.sample();
  cycle(client, settings, random, cycles - cycles / 10);
  program::print(fmt::format("{} lease cycles on {} in {}\n", cycles, to_string(settings.transport),
                             base::format_duration(Clock::now() - start)));
  for (const Subject& subject : subjects) require_flat(subject, settings);
}

}  // namespace

void run_lease_cycles(const Settings& settings, std::uint64_t cycles) {
  Cluster cluster(settings, 1);
  cluster.require_full_capacity();
  compare_early_and_late(cluster, settings, cycles);
  cluster.shut_down();
}

}  // namespace rfaas::soak
