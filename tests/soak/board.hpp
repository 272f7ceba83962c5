#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "base/os/clock.hpp"

namespace rfaas::soak {

using base::Clock;

inline constexpr unsigned client_count = 3;
inline constexpr unsigned threads_per_client = 2;

enum class Phase : std::uint8_t { Before, Storm, After };

/// What one thread of a client is waiting for.
struct Step {
  std::atomic<Clock::time_point> since;  ///< The epoch if it waits for nothing.
  std::array<std::atomic<char>, 32> name;
};

/// One client, and those that take its place when it is killed.
struct ClientSlot {
  std::array<Step, threads_per_client> steps;
  std::atomic<Clock::time_point> held_until;  ///< The time before this is not the client's fault.
  std::atomic<std::uint64_t> leases;
};

/// A file that all processes of a run map, so that what they count outlives them. It starts as
/// zeros.
struct Board {
  std::atomic<Phase> phase;
  std::array<ClientSlot, client_count> slots;

  std::atomic<std::uint64_t> correct;
  std::array<std::atomic<std::uint64_t>, 256> errors;  ///< By their code.
  std::atomic<std::uint64_t> provocations;             ///< Mishaps that clients arranged.
  std::atomic<std::uint64_t> withdrawn;  ///< Calls that were sent, and ended before they started.
  std::atomic<Clock::duration> longest_step;

  /// The tags of recent calls that may run only once, and how many ran again.
  std::array<std::atomic<std::uint64_t>, 65536> tags;
  std::atomic<std::uint64_t> repeats;

  void note_run(std::uint64_t tag) {
    if (tags[tag % tags.size()].exchange(tag) == tag) ++repeats;
  }
};

/// Names the board's file.
inline constexpr const char* board_variable = "RFAAS_SOAK_BOARD";

inline Board& board() {
  static Board* const mapped = [] {
    const char* path = ::secure_getenv(board_variable);
    const int file = path == nullptr ? -1 : ::open(path, O_RDWR | O_CLOEXEC);
    void* pages = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ::close(file);
    if (pages == MAP_FAILED) throw std::runtime_error("cannot map the soak's board");
    return static_cast<Board*>(pages);
  }();
  return *mapped;
}

}  // namespace rfaas::soak
