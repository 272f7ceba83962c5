#pragma once

#include <filesystem>

#include "base/os/installation.hpp"
#include "benchmarks/support/ping_pong.hpp"

/// The subcommands of bench_probe. Each prints one JSON object.
namespace rfaas::bench {

/// Ping-pongs in which both ends spin: over a TCP socket, and by RDMA writes with immediates.
[[noreturn]] void serve_socket_floor(const PingPong& flags);
Times time_socket_floor(const PingPong& flags);
[[noreturn]] void serve_verbs_floor(const PingPong& flags);
Times time_verbs_floor(const PingPong& flags);

/// Reads a file of that size, hashes it with SHA-256, and writes it to a new one.
Times time_hash_and_copy(const PingPong& flags);

/// `rfaas run` with the sample library and no input, from its start to its exit.
Times time_whole_runs(const PingPong& flags);

int run_application(program::Words words);
int run_crowd(program::Words words);
int run_first_calls(program::Words words);
int run_footprint(program::Words words);
int run_fork_join(program::Words words);
int run_instructions(program::Words words);
int run_many_tasks(program::Words words);
int run_queued(program::Words words);
int run_transfer(program::Words words);
int run_typed_call(program::Words words);

/// Prints a line for each sample: its round, whose it is, and an object.
int run_verbs_turns(program::Words words);

/// What functions.cpp is built into.
inline std::filesystem::path probe_library() {
  return base::installation_root() / "benchmarks/libprobe_functions.so";
}

/// The number on the line that starts with `label`, in one of a thread's files in /proc.
std::uint64_t proc_figure(std::int64_t thread, const std::string& name, std::string_view label);

/// Bounds a polling loop, and reads the clock too seldom to slow it down.
class PollTimeout {
 public:
  /// Call after each poll that found nothing. Throws after ten seconds.
  void wait() {
    if (++polls_ % (1U << 16) != 0) return;
    if (deadline_ == base::never) deadline_ = base::after(std::chrono::seconds(10));
    if (Clock::now() > deadline_) throw std::runtime_error("the other end does not answer");
  }

 private:
  unsigned polls_ = 0;
  base::Deadline deadline_ = base::never;
};

}  // namespace rfaas::bench
