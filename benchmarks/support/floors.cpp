#include "benchmarks/support/floors.hpp"

#include <linux/futex.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/os/mapping.hpp"
#include "benchmarks/support/cores.hpp"

namespace rfaas::bench::floors {
namespace {

using Word = std::atomic<std::uint32_t>;

/// Each side writes a line of its own, out of the reach of the other's adjacent-line prefetch.
struct Mailboxes {
  alignas(128) Word request{0};
  alignas(128) Word answer{0};
};

enum class Waiting : std::uint8_t { Spin, Sleep };

void futex(Word& word, int operation, std::uint32_t value) {
  ::syscall(SYS_futex, &word, operation, value, nullptr);
}

[[noreturn]] void answer_for_ever(Mailboxes& boxes, Waiting waiting) {
  for (std::uint32_t answered = 0;; boxes.answer.store(++answered, std::memory_order_release)) {
    while (boxes.request.load(std::memory_order_acquire) == answered) {
      if (waiting == Waiting::Sleep) futex(boxes.request, FUTEX_WAIT, answered);
    }
  }
}

/// A child process on a core of its own, which echoes each request's number.
class Responder {
 public:
  Responder(unsigned core, Waiting waiting)
      : page_(base::Mapping::shared(base::sealed_memory_file("floor", base::page_size()).get(),
                                    base::page_size(), PROT_READ | PROT_WRITE)),
        boxes_(*new(page_.data()) Mailboxes),
        waiting_(waiting) {
    const CoreBinding inherited({core});
    const pid_t parent = ::getpid();
    process_ = ::fork();
    if (process_ < 0) base::throw_errno("start a process");
    if (process_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(0);
    answer_for_ever(boxes_, waiting);
  }
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;
  ~Responder() {
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  void round_trip() {
    const std::uint32_t number = ++requests_;
    boxes_.request.store(number, std::memory_order_release);
    if (waiting_ == Waiting::Sleep) futex(boxes_.request, FUTEX_WAKE, 1);
    // The count bounds the wait at some seconds without reading a clock.
    for (std::uint64_t polls = 0; boxes_.answer.load(std::memory_order_acquire) != number;
         ++polls) {
      if (polls >> 35 != 0) throw std::runtime_error("the floor's second process does not answer");
    }
  }

 private:
  base::Mapping page_;
  Mailboxes& boxes_;
  Waiting waiting_;
  pid_t process_ = 0;
  std::uint32_t requests_ = 0;
};

Times ping_pong(std::size_t repetitions, Time budget, Waiting waiting) {
  const std::vector<unsigned> cores = allowed_cores();
  if (cores.size() < 2) throw std::runtime_error("a ping-pong takes two cores");
  Responder responder(cores.front(), waiting);
  const CoreBinding own_core({cores.back()});
  const Time rest = waiting == Waiting::Sleep ? time_to_fall_asleep : Time::zero();
  return time_steps(repetitions, budget, rest, [&] { responder.round_trip(); });
}

}  // namespace

Times shm_spin(std::size_t repetitions, Time budget) {
  return ping_pong(repetitions, budget, Waiting::Spin);
}

Times shm_wake(std::size_t repetitions, Time budget) {
  return ping_pong(repetitions, budget, Waiting::Sleep);
}

Times copy(std::size_t size, std::size_t repetitions, Time budget) {
  const std::vector<char> from(size, 1);
  std::vector<char> to(size);
  return time_steps(repetitions, budget, Time::zero(), [&] {
    std::memcpy(to.data(), from.data(), size);
    asm volatile("" : : "r"(to.data()) : "memory");  // Nobody reads the copy, yet it must be made.
  });
}

Times spawn(std::size_t repetitions, Time budget) {
  std::string path = "/bin/true";
  const std::array<char*, 2> words{path.data(), nullptr};
  return time_steps(repetitions, budget, Time::zero(), [&] {
    pid_t process = 0;
    const int error = ::posix_spawn(&process, words[0], nullptr, nullptr, words.data(), environ);
    if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + path);
    ::waitpid(process, nullptr, 0);
  });
}

}  // namespace rfaas::bench::floors
