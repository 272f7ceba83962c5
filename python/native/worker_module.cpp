// The module `_worker`: the executor's loop, for a Python interpreter to run. It is also the
// library of the lease that it serves.

#include <sys/prctl.h>

#include "base/os/process.hpp"
#include "executor/executor.hpp"
#include "executor/faults.hpp"
#include "executor/worker_output.hpp"
#include "python/native/request_runner.hpp"
#include "rfaas/function.hpp"

// The executor program tells its workers' output apart by replacing parts of the C library. A
// module cannot do that, and has no need to: its process has one worker.
namespace rfaas::executor {

void label_output(base::Descriptor /*socket*/, std::span<const std::string> /*libraries*/) {
  throw Error(ErrorCode::InvalidArgument, "each Python worker needs a process of its own");
}

void print_as_worker(std::uint32_t /*worker*/) {}

}  // namespace rfaas::executor

namespace rfaas::python {
namespace {

// A library's function has no other way to find these.
std::optional<executor::Resumed> resumed_order;
RequestRunner* request_runner = nullptr;
PyThreadState* main_thread = nullptr;

/// Before any code of the user's runs, which must not inherit the executor's descriptors.
void resume_executor() {
  resumed_order = executor::resume();
  if (!resumed_order) throw std::runtime_error("only an executor can start a Python worker");
  executor::catch_faults();
  base::fit_thread_stacks();
  ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

int serve_lease(nb::handle hooks) {
  RequestRunner runner(hooks);
  request_runner = &runner;
  executor::ManagerLink manager(std::move(resumed_order.value().manager));
  executor::Executor executor(manager, std::move(resumed_order->order));
  main_thread = PyThreadState_Get();
  const ReleasedGil released;
  return executor.run_on_this_thread();
}

int run_python_task(rfaas_call* call) {
  PyEval_RestoreThread(main_thread);
  int status = 0;
  const int failed = detail::report_exceptions(call, [&] { status = request_runner->run(*call); });
  PyEval_SaveThread();
  return failed | status;
}

}  // namespace
}  // namespace rfaas::python

RFAAS_DETAIL_EXPORT(python, 1, rfaas::python::run_python_task, nullptr, "(python)->python");

NB_MODULE(_worker, module) {
  nanobind::set_leak_warnings(false);
  module.def("resume", rfaas::python::resume_executor);
  module.def("serve", rfaas::python::serve_lease);
}
