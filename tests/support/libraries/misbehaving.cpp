// Functions that go wrong on purpose.

#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "tests/support/libraries/common.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe, misc-no-recursion, cert-err33-c)

extern "C" std::uint32_t classic_throws(void* /*in*/, std::uint32_t /*size*/, void* /*out*/) {
  throw std::runtime_error("classic trouble");
}

/// Writes as many bytes as its input says, and claims to have written none.
extern "C" std::uint32_t overrun(void* in, std::uint32_t /*size*/, void* out) {
  const std::uint64_t size = *static_cast<std::uint64_t*>(in);
  for (std::uint64_t i = 0; i < size; ++i) static_cast<volatile char*>(out)[i] = 1;
  return 0;
}

namespace {

std::size_t throws(Text in, Room /*out*/) {
  throw std::runtime_error(std::string(in.begin(), in.end()));
}

std::size_t throws_a_number(Text /*in*/, Room /*out*/) { throw 42; }  // NOLINT

std::size_t segfault(Text /*in*/, Room /*out*/) {
  std::fputs("about to fall\n", stderr);
  void* forbidden = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *static_cast<volatile std::size_t*>(forbidden);
}

std::size_t aborts(Text /*in*/, Room /*out*/) { std::abort(); }

std::size_t exits(Text /*in*/, Room /*out*/) { std::exit(3); }

std::size_t exits_at_once(Text /*in*/, Room /*out*/) { ::_exit(0); }

std::size_t ends_its_thread(Text /*in*/, Room /*out*/) { ::pthread_exit(nullptr); }

std::size_t descend(std::size_t depth) {
  std::array<volatile char, 4096> frame{};
  return depth == 0 ? 0
                    : descend(depth - 1) + static_cast<std::size_t>(frame[depth % frame.size()]);
}

std::size_t overflows_its_stack(Text in, Room /*out*/) { return descend(~in.size()); }

/// Keeps writing to its output.
std::size_t loops(Text /*in*/, Room out) {
  for (unsigned char value = 0;; ++value) {
    for (volatile char& byte : out) byte = static_cast<char>(value);
    asm volatile("" ::: "memory");
  }
}

/// Up to 2 GiB, so that a limit that fails to work harms nobody.
std::size_t eats_memory(Text /*in*/, Room /*out*/) {
  constexpr std::size_t bite = std::size_t{1} << 20;
  for (int i = 0; i < 2048; ++i) {
    ::mmap(nullptr, bite, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
           0);
    ::usleep(500);
  }
  return 0;
}

std::size_t writes_to_its_input(Text in, Room /*out*/) {
  *const_cast<volatile char*>(in.data()) = 'X';
  return 0;
}

/// Returns the id of a child that leaves its session and ignores SIGTERM.
std::size_t leaves_a_child(Text /*in*/, std::span<std::int32_t> out) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::setsid();
    std::signal(SIGTERM, SIG_IGN);
    while (true) ::pause();
  }
  out[0] = child;
  return 1;
}

std::size_t returns_twice(Text in, Room out) {
  ::fork();
  return echo(in, out);
}

std::size_t floods_its_output(Text /*in*/, Room /*out*/) {
  const std::string line(99, 'x');
  for (int i = 0; i < 100'000; ++i) std::puts(line.c_str());
  return 0;
}

/// Crashes unless the file that its input names exists, and creates that first.
std::size_t crashes_once(Text in, Room out) {
  const std::string mark(in.begin(), std::ranges::find(in, '\0'));
  if (::access(mark.c_str(), F_OK) == 0) return echo(in, out);
  std::ofstream(mark).put('.').flush();
  std::ranges::fill(out, 'X');
  std::abort();
}

std::size_t aborts_on_100(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) {
  if (in[0] == 100) std::abort();
  out[0] = in[0];
  return 1;
}

}  // namespace

// NOLINTEND(concurrency-mt-unsafe, misc-no-recursion, cert-err33-c)

RFAAS_EXPORT(throws);
RFAAS_EXPORT(throws_a_number);
RFAAS_EXPORT(segfault);
RFAAS_EXPORT(aborts);
RFAAS_EXPORT(exits);
RFAAS_EXPORT(exits_at_once);
RFAAS_EXPORT(ends_its_thread);
RFAAS_EXPORT(overflows_its_stack);
RFAAS_EXPORT(loops);
RFAAS_EXPORT(eats_memory);
RFAAS_EXPORT(writes_to_its_input);
RFAAS_EXPORT(leaves_a_child);
RFAAS_EXPORT(returns_twice);
RFAAS_EXPORT(floods_its_output);
RFAAS_EXPORT(crashes_once);
RFAAS_EXPORT(aborts_on_100);
