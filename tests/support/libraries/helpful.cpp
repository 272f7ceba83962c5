// Functions that tell a test where and how they ran.

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "tests/support/libraries/common.hpp"

int exported_variable = 1;

extern "C" std::uint32_t classic_echo(void* in, std::uint32_t size, void* out) {
  std::memcpy(out, in, size);
  return size;
}

/// Echoes, and then overwrites its input.
extern "C" std::uint32_t scribble(void* in, std::uint32_t size, void* out) {
  std::memcpy(out, in, size);
  std::memset(in, 0xEE, size);
  return size;
}

namespace {

using Numbers = std::span<std::uint64_t>;

std::size_t thread_id(Text /*in*/, std::span<std::int32_t> out) {
  out[0] = static_cast<pid_t>(::syscall(SYS_gettid));
  return 1;
}

std::size_t allowed_cpus(Text /*in*/, std::span<std::int32_t> out) {
  cpu_set_t set;
  ::sched_getaffinity(0, sizeof set, &set);
  std::size_t count = 0;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE && count < out.size(); ++cpu) {
    if (CPU_ISSET(cpu, &set)) out[count++] = static_cast<std::int32_t>(cpu);
  }
  return count;
}

/// As many bytes as the input says, each the low byte of its place.
std::size_t generate(std::span<const std::uint64_t> in, std::span<std::uint8_t> out) {
  for (std::size_t i = 0; i < std::min(in[0], out.size()); ++i)
    out[i] = static_cast<std::uint8_t>(i);
  return in[0];
}

std::size_t sum(std::span<const std::uint8_t> in, Numbers out) {
  std::uint64_t total = 0;
  for (const std::uint8_t value : in) total += value;
  out[0] = total;
  return 1;
}

/// The last number, and the first of each MiB times its place.
std::size_t sample(std::span<const std::uint64_t> in, Numbers out) {
  out[0] = in.back();
  for (std::size_t at = 0; at < in.size(); at += std::size_t{1} << 17) out[0] += in[at] * at;
  return 1;
}

/// Sleeps for the microseconds that its input starts with, and echoes it.
std::size_t nap(std::span<const std::uint64_t> in, Numbers out) {
  std::this_thread::sleep_for(std::chrono::microseconds(in[0]));
  if (in.size() <= out.size()) std::ranges::copy(in, out.begin());
  return in.size();
}

/// Returns at once for no input, naps for one byte, and is gated for more.
std::size_t maybe_gated(Text in, Room out) {
  if (in.size() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return in.size() > 1 ? gated(in, out) : 0;
}

std::size_t print(Text in, Room /*out*/) {
  const int size = static_cast<int>(in.size());
  static_cast<void>(std::printf("out %.*s\n", size, in.data()));
  static_cast<void>(std::fprintf(stderr, "err %.*s\n", size, in.data()));
  return 0;
}

struct alignas(256) Wide {
  std::array<char, 256> bytes;
};

std::size_t misalignment(std::span<const Wide> in, std::span<Wide> out) {
  const auto bits =
      reinterpret_cast<std::uintptr_t>(in.data()) | reinterpret_cast<std::uintptr_t>(out.data());
  const volatile std::uintptr_t unoptimised = bits;
  if (unoptimised % alignof(Wide) != 0) throw std::runtime_error("misaligned");
  std::ranges::copy(in, out.begin());
  return in.size();
}

/// Leaves a byte in its farewell file when it is destroyed.
struct Tally {
  Tally() = default;
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() {
    if (!farewell.empty()) std::ofstream(farewell, std::ios::app) << '.';
  }

  std::uint64_t calls = 0;
  std::string farewell;
};

std::size_t count_calls(Tally& tally, Text /*in*/, Numbers out) {
  out[0] = ++tally.calls;
  return 1;
}

std::size_t read_count(const Tally& tally, Text /*in*/, Numbers out) {
  out[0] = tally.calls;
  return 1;
}

std::size_t set_farewell(Tally& tally, Text in, Room /*out*/) {
  tally.farewell.assign(in.begin(), in.end());
  return 0;
}

struct FailsOnce {
  FailsOnce() {
    static std::atomic<bool> failed{false};
    if (!failed.exchange(true)) throw std::runtime_error("the model is not there yet");
  }
};

std::size_t needs_model(FailsOnce& /*model*/, Text /*in*/, Room /*out*/) { return 0; }

}  // namespace

RFAAS_EXPORT(thread_id);
RFAAS_EXPORT(allowed_cpus);
RFAAS_EXPORT(generate);
RFAAS_EXPORT(sum);
RFAAS_EXPORT(sample);
RFAAS_EXPORT(nap);
RFAAS_EXPORT(maybe_gated);
RFAAS_EXPORT(print);
RFAAS_EXPORT(misalignment);
RFAAS_EXPORT(count_calls);
RFAAS_EXPORT(read_count);
RFAAS_EXPORT(set_farewell);
RFAAS_EXPORT(needs_model);
