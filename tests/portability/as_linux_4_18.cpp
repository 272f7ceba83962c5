// Runs a command with the kernel refusing, as Linux 4.18 does, what came later.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <vector>

#include "base/os/kernel.hpp"

namespace {

class Filter {
 public:
  void refuse_calls_from(std::uint32_t first) {
    load(offsetof(seccomp_data, nr));
    unless(BPF_JGE, first, 1);
    answer(SECCOMP_RET_ERRNO | ENOSYS);
  }

  /// If the argument at `place` passes the `test` against the value.
  void refuse_argument(std::uint32_t call, std::size_t place, std::uint16_t test,
                       std::uint32_t value) {
    load(offsetof(seccomp_data, nr));
    unless(BPF_JEQ, call, 3);
    load(argument(place));
    unless(test, value, 1);
    answer(SECCOMP_RET_ERRNO | EINVAL);
  }

  void refuse_seal(std::uint32_t seal) {
    load(argument(1));
    unless(BPF_JEQ, F_ADD_SEALS, 5);
    refuse_argument(SYS_fcntl, 2, BPF_JSET, seal);
  }

  bool install() {
    answer(SECCOMP_RET_ALLOW);
    const sock_fprog program{static_cast<unsigned short>(code_.size()), code_.data()};
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  static std::size_t argument(std::size_t place) {
    return offsetof(seccomp_data, args) + 8 * place;
  }
  void load(std::size_t offset) {
    code_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)});
  }
  void unless(std::uint16_t test, std::uint32_t value, std::uint8_t skip) {
    code_.push_back({static_cast<std::uint16_t>(BPF_JMP | BPF_K | test), 0, skip, value});
  }
  void answer(std::uint32_t verdict) { code_.push_back({BPF_RET | BPF_K, 0, 0, verdict}); }

  std::vector<sock_filter> code_;
};

bool filter_holds() {
  const int file = ::memfd_create("trial", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  return ::syscall(SYS_pidfd_open, ::getpid(), 0) < 0 &&
         ::syscall(SYS_close_range, ~0U, ~0U, 0) < 0 &&
         ::madvise(nullptr, 0, MADV_POPULATE_WRITE) < 0 &&
         ::fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) < 0 &&
         ::fcntl(file, F_ADD_SEALS, F_SEAL_GROW) == 0;
}

}  // namespace

int main(int count, char** words) {
  constexpr std::uint32_t first_new_advice = 20;  // MADV_COLD
  constexpr std::uint32_t by_pidfd = 3;           // P_PIDFD
  Filter filter;
  filter.refuse_calls_from(SYS_pidfd_send_signal);
  filter.refuse_argument(SYS_madvise, 2, BPF_JGE, first_new_advice);
  filter.refuse_argument(SYS_waitid, 0, BPF_JEQ, by_pidfd);
  filter.refuse_seal(F_SEAL_FUTURE_WRITE);
  if (count > 1 && filter.install() && filter_holds()) ::execvp(words[1], &words[1]);
  std::perror("cannot run a command as on Linux 4.18");
  return 127;
}
