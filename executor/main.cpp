// The process that serves one lease.

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/os/process.hpp"
#include "executor/executor.hpp"
#include "executor/faults.hpp"

namespace rfaas::executor {
namespace {

void prepare_process() {
  // A scheduler or a terminal signals the whole job. The manager then drains, and ends us itself.
  // Unlike an ignored signal, a handled one is back to normal in a program that a function runs.
  struct sigaction do_nothing{};
  do_nothing.sa_handler = [](int) {};
  do_nothing.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE})
    ::sigaction(signal, &do_nothing, nullptr);

  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));

  // With `ulimit -s unlimited`, as is usual on clusters, threads would get a mere 2 MiB.
  pthread_attr_t attributes;
  std::size_t stack_size = 0;
  ::pthread_getattr_default_np(&attributes);
  ::pthread_attr_getstacksize(&attributes, &stack_size);
  ::pthread_attr_setstacksize(&attributes, std::max(stack_size, std::size_t{8} << 20));
  ::pthread_attr_setguardsize(&attributes, std::size_t{1} << 20);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
  base::fit_thread_stacks();

  // Many systems let a debugger attach only to its own children, unless they agree to it.
  ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

int run(const char* socket_path) {
  prepare_process();
  catch_faults();
  if (std::optional<Resumed> resumed = resume()) {
    ManagerLink manager(std::move(resumed->manager));
    return Executor(manager, std::move(resumed->order)).run();
  }
  ManagerLink manager(socket_path);
  return Executor(manager, std::nullopt).run();
}

}  // namespace
}  // namespace rfaas::executor

/// Replaces the C library's for the functions' sake. That one would destroy the library's static
/// objects while the other workers still use them, and those could then return wrong results.
extern "C" __attribute__((visibility("default"))) void exit(int status) noexcept {
  static_cast<void>(std::fflush(nullptr));  // Later, a stopped worker may hold a stream's lock.
  rfaas::executor::record_fault(rfaas::wire::Fault::Other, 0, nullptr);
  ::_exit(status);
}

int main(int count, char** arguments) {
  try {
    return rfaas::executor::run(count > 1 ? arguments[1] : nullptr);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "executor: %s\n", error.what()));
    return 2;
  }
}
