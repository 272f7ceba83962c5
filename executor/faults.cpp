#include "executor/faults.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "executor/backtrace.hpp"

namespace rfaas::executor {
namespace {

using namespace std::chrono_literals;
using wire::Fault;

/// How long a crash waits for its backtrace, which takes a while in a very large library.
constexpr std::chrono::seconds crash_timeout{3};

/// Its handler is installed only when the process is about to end, so functions may use it too.
constexpr int freeze_signal = SIGURG;

/// A worker whose backtrace is wanted.
struct Capture {
  std::atomic<pid_t> thread{0};
  std::atomic<bool> done{false};
  Frames frames;
};

// A signal handler has no other way to find these.
wire::ExecutorStatus* status_page = nullptr;
std::span<wire::WorkerStatus> worker_statuses;
pid_t executor_process = 0;
std::atomic<pid_t> reporter{0};  // The thread that records the process's end.
std::array<Capture, wire::max_backtraces> captures;
thread_local const WorkerActivity* this_thread_activity = nullptr;

pid_t this_thread() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

[[noreturn]] void wait_for_the_end() {
  while (true) ::pause();
}

/// It never returns, since the function would take its interrupted system call for a real failure.
void on_freeze(int /*signal*/, siginfo_t* /*info*/, void* context) {
  if (reporter == this_thread()) return;
  for (Capture& capture : captures) {
    if (capture.thread != this_thread()) continue;
    capture_frames(capture.frames, context);
    capture.done = true;
  }
  wait_for_the_end();
}

void freeze_workers() {
  struct sigaction action{};
  action.sa_sigaction = on_freeze;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(freeze_signal, &action, nullptr);
  for (const wire::WorkerStatus& worker : worker_statuses) {
    if (worker.thread > 0) ::syscall(SYS_tgkill, executor_process, +worker.thread, freeze_signal);
  }
}

/// A stopped thread may hold a lock that the backtrace needs.
void kill_process_after(std::chrono::seconds time) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  const itimerspec when{.it_interval = {}, .it_value = {time.count(), 0}};
  if (int timer = 0; ::syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0) {
    ::syscall(SYS_timer_settime, timer, 0, &when, nullptr);
  }
}

/// False if this thread has been here before. Any other waits for the first to end the process.
bool become_reporter() {
  pid_t first = 0;
  if (reporter.compare_exchange_strong(first, this_thread())) return true;
  if (first != this_thread()) wait_for_the_end();
  return false;
}

void on_fatal_signal(int signal, siginfo_t* info, void* context) {
  leave_capture();
  const bool bad_address =
      signal == SIGSEGV && info->si_code > 0 && this_thread_activity != nullptr;
  record_fault(bad_address ? this_thread_activity->classify(info->si_addr) : Fault::Other, signal,
               context);
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(::raise(signal));
  ::_exit(1);  // The first process of a container cannot signal itself.
}

}  // namespace

void record_faults(wire::ExecutorStatus& status, std::span<wire::WorkerStatus> workers) {
  worker_statuses = workers;
  status_page = &status;
}

void catch_faults() {
  executor_process = ::getpid();
  find_symbolizer();
  struct sigaction action{};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
    ::sigaction(signal, &action, nullptr);
  }
}

void record_fault(Fault fault, int signal, void* context) {
  // A child that a function forked shares the page, and its end is not the executor's.
  if (status_page == nullptr || ::getpid() != executor_process || !become_reporter()) return;
  status_page->fault = fault;
  status_page->signal = static_cast<std::uint32_t>(signal);
  kill_process_after(crash_timeout + 2s);

  const WorkerActivity* activity = this_thread_activity;
  WorkerControl* control = activity != nullptr ? activity->control() : nullptr;
  if (control != nullptr && control->progress().is_running()) {
    status_page->culprit_call = control->progress().call();
    status_page->culprit = status_page->backtraces[0].worker = activity->worker() + 1;
    control->flush_before_dying();
  } else if (control != nullptr && control->status().running_task != 0) {
    status_page->culprit = status_page->backtraces[0].worker = activity->worker() + 1;
  }
  capture_frames(captures[0].frames, context);
  freeze_workers();
  describe_frames(captures[0].frames, status_page->backtraces[0], base::after(crash_timeout));
}

void halt(const wire::Halt& order) {
  if (!become_reporter()) return;
  const base::Deadline deadline = base::after(order.timeout);
  std::size_t count = 0;
  for (const std::uint32_t worker : order.workers) {
    if (worker >= worker_statuses.size() || count == captures.size()) continue;
    status_page->backtraces.at(count).worker = worker + 1;
    captures.at(count++).thread = +worker_statuses[worker].thread;
  }
  freeze_workers();
  for (std::size_t i = 0; i < count; ++i) {
    while (!captures.at(i).done && base::Clock::now() < deadline) {
      std::this_thread::sleep_for(100us);
    }
    if (!captures.at(i).done) continue;
    describe_frames(captures.at(i).frames, status_page->backtraces.at(i), deadline);
  }
}

bool is_worker_thread() { return this_thread_activity != nullptr; }

SpareStack::SpareStack() : memory_(base::Mapping::anonymous(std::size_t{128} << 10)) {}

SpareStack::~SpareStack() {
  if (earlier_) ::sigaltstack(&*earlier_, nullptr);
}

void SpareStack::use_on_this_thread() {
  const stack_t stack{memory_.data(), 0, memory_.size()};
  ::sigaltstack(&stack, &earlier_.emplace());
}

WorkerActivity::WorkerActivity(std::uint32_t worker) : worker_(worker) {
  spare_stack_.use_on_this_thread();
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
    void* lowest = nullptr;
    std::size_t size = 0;
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
    stack_end_ = base::address_of(lowest);
  }
  this_thread_activity = this;
}

void WorkerActivity::attach(WorkerControl& control) {
  control_ = &control;
  control.status().thread = this_thread();
}

WorkerActivity::~WorkerActivity() {
  if (control_ != nullptr) control_->status().thread = 0;
  this_thread_activity = nullptr;
}

Fault WorkerActivity::classify(const void* address) const {
  constexpr std::uintptr_t largest_frame = std::uintptr_t{1} << 20;
  const std::uintptr_t at = base::address_of(address);
  if (at - base::address_of(guard_.data()) < guard_.size()) return Fault::OutputOverrun;
  if (stack_end_ - at <= largest_frame) return Fault::StackOverflow;
  return Fault::Other;
}

}  // namespace rfaas::executor
