// Gives the threads that functions start, as OpenMP does, a spare stack like a worker's. Without
// one, their stack overflow would end the process with no backtrace.

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <memory>

#include "executor/faults.hpp"

namespace {

struct Start {
  void* (*routine)(void*);
  void* argument;
  rfaas::executor::SpareStack stack{};
};

void* run_with_spare_stack(void* argument) {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  start->stack.use_on_this_thread();
  return start->routine(start->argument);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*routine)(void*),
                                                             void* argument) noexcept {
  using Create = int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
  static const auto create = reinterpret_cast<Create>(::dlsym(RTLD_NEXT, "pthread_create"));
  if (!rfaas::executor::is_worker_thread()) return create(thread, attributes, routine, argument);
  try {
    std::unique_ptr<Start> start(new Start{routine, argument});
    const int error = create(thread, attributes, run_with_spare_stack, start.get());
    if (error == 0) static_cast<void>(start.release());  // NOLINT(*-unused-return-value)
    return error;
  } catch (const std::exception&) {
    return EAGAIN;
  }
}
