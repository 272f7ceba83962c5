#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>

#include "rfaas/rfaas.hpp"
#include "tests/soak/board.hpp"

namespace rfaas::soak {

using namespace std::chrono_literals;

struct Settings {
  Transport transport = Transport::Shm;
  std::string fabric_provider;
  std::uint64_t seed = 1;
  std::chrono::milliseconds peer_timeout{1000};
  unsigned graph_size = 200;  ///< The most tasks, puts and waits in one random graph.

  /// The longest that any one step may take, though several faults strike it in turn.
  [[nodiscard]] std::chrono::milliseconds bound() const { return 10 * peer_timeout + 5s; }

  [[nodiscard]] std::string timeout_in_seconds() const {
    return std::to_string(peer_timeout / 1.0s);
  }
};

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t word() { return engine_(); }
  std::size_t below(std::size_t limit) { return engine_() % limit; }
  unsigned from_one_to(unsigned last) { return 1 + static_cast<unsigned>(below(last)); }
  bool one_in(std::size_t chances) { return below(chances) == 0; }
  Clock::duration up_to(Clock::duration limit) {
    return Clock::duration(below(static_cast<std::size_t>(limit.count())));
  }
  void shuffle(auto& items) { std::ranges::shuffle(items, engine_); }

 private:
  std::mt19937_64 engine_;
};

/// Ends the process at once, from any thread or destructor. Its children end with it.
[[noreturn]] void fail(const std::string& finding);

/// Runs a cluster and its clients until both counts are reached, and prints the figures.
void run_storm(const Settings& settings, std::uint64_t calls, std::uint64_t faults);

/// One of those clients.
void run_client(const Settings& settings, const std::string& cluster, ClientSlot& slot);

/// Checks at least that many random graphs against a local evaluation, while faults strike.
void run_graph_storm(const Settings& settings, std::uint64_t graphs, std::uint64_t faults);

/// Takes and releases leases, and prints what each process holds early on and at the end.
void run_lease_cycles(const Settings& settings, std::uint64_t cycles);

}  // namespace rfaas::soak
