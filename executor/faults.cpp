#include "executor/faults.hpp"

#include <pthread.h>
#include <unistd.h>

namespace rfaas::executor {
namespace {

using wire::Fault;

// A signal handler has no other way to find these.
wire::ExecutorStatus* status_page = nullptr;
pid_t executor_process = 0;
thread_local const Activity* this_thread_activity = nullptr;

void on_fatal_signal(int signal, siginfo_t* info, void* /*context*/) {
  const bool bad_address =
      signal == SIGSEGV && info->si_code > 0 && this_thread_activity != nullptr;
  blame(bad_address ? this_thread_activity->classify(info->si_addr) : Fault::Other, signal);
  static_cast<void>(::raise(signal));  // The default action is back, and runs on return.
}

}  // namespace

void record_faults(wire::ExecutorStatus& status) { status_page = &status; }

void catch_faults() {
  executor_process = ::getpid();
  struct sigaction action{};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
    ::sigaction(signal, &action, nullptr);
  }
}

void blame(Fault fault, int signal) {
  // A child that a function forked shares the page, and its end is not the executor's.
  if (status_page == nullptr || ::getpid() != executor_process) return;
  Fault none = Fault::None;
  if (!status_page->fault.compare_exchange_strong(none, fault)) return;
  status_page->signal = static_cast<std::uint32_t>(signal);
  const Activity* activity = this_thread_activity;
  WorkerControl* control = activity != nullptr ? activity->control() : nullptr;
  if (control == nullptr || !control->progress().is_running()) return;
  status_page->culprit_call = control->progress().call();
  status_page->culprit = activity->worker() + 1;
  control->flush_before_dying();
}

Activity::Activity(std::uint32_t worker)
    : worker_(worker), spare_stack_(rdmalib::Mapping::anonymous(std::size_t{128} << 10)) {
  const stack_t stack{spare_stack_.data(), 0, spare_stack_.size()};
  ::sigaltstack(&stack, &earlier_stack_);

  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
    void* lowest = nullptr;
    std::size_t size = 0;
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
    stack_end_ = rdmalib::address_of(lowest);
  }
  this_thread_activity = this;
}

Activity::~Activity() {
  this_thread_activity = nullptr;
  ::sigaltstack(&earlier_stack_, nullptr);
}

Fault Activity::classify(const void* address) const {
  constexpr std::uintptr_t largest_frame = std::uintptr_t{1} << 20;
  const std::uintptr_t at = rdmalib::address_of(address);
  if (at - rdmalib::address_of(guard_.data()) < guard_.size()) return Fault::OutputOverrun;
  if (stack_end_ - at <= largest_frame) return Fault::StackOverflow;
  return Fault::Other;
}

}  // namespace rfaas::executor
