#include "server/executor_manager/spares.hpp"

#include <unistd.h>

#include <array>
#include <cstring>

#include "common/program/log.hpp"

namespace rfaas::node {
namespace {

using namespace std::chrono_literals;

/// Starting a process takes a core for milliseconds, and on a full node that core is a new lease's.
/// So one spare that is missing waits until that lease is well under way, or over.
constexpr auto refill_delay = 2ms;
constexpr auto long_refill_delay = 25ms;

/// Each failure doubles the wait. After the last, only a new lease brings another attempt.
constexpr auto first_retry = 100ms;
constexpr unsigned max_failures = 6;

/// Forking a keeper leaves every page of the manager to be copied on its next write. This takes the
/// faults for the stack and the free heap now, and not while a lease waits with its library.
[[gnu::noinline]] void touch_free_memory() {
  constexpr std::size_t size = std::size_t{96} << 10;
  std::array<char, size> stack;  // NOLINT(*-member-init)
  ::explicit_bzero(stack.data(), size);
  for (const std::size_t block : {size / 4, size / 2}) {
    const auto heap = std::make_unique_for_overwrite<char[]>(block);  // NOLINT(*-c-arrays)
    ::explicit_bzero(heap.get(), block);
  }
}

std::string explain(const Process& process, const KeeperReport& report) {
  const std::string errors = process.last_errors();
  return describe_end(report.signal, report.exit_status) + (errors.empty() ? "" : ": " + errors);
}

}  // namespace

Spares::Spares(control::EventLoop& loop, const Sandbox& sandbox, unsigned count,
               std::uint32_t max_workers, std::string cache)
    : loop_(loop),
      sandbox_(sandbox),
      count_(count),
      max_workers_(max_workers),
      cache_(std::move(cache)),
      timer_(loop) {
  refill();
  if (failures_ == 0) refill_at(base::after(long_refill_delay));
}

Spares::~Spares() {
  for (const auto& process : oldest_first_) process->stop();
}

std::unique_ptr<Process> Spares::take() {
  failures_ = 0;
  std::unique_ptr<Process> process;
  while (!process && !oldest_first_.empty()) {
    process = std::move(oldest_first_.front());
    oldest_first_.pop_front();
    // Sites clean their temporary folders, and a spare may have waited for weeks.
    const Folders& folders = process->folders();
    if (::access(folders.scratch.c_str(), F_OK) != 0 ||
        ::access((folders.application / wire::libraries_folder).c_str(), F_OK) != 0) {
      process.reset();
    }
  }
  const auto now = base::Clock::now();
  if (now - std::exchange(last_taken_, now) > long_refill_delay && process) {
    refill_at(now + long_refill_delay);
  } else {
    refill_soon();
  }
  return process;
}

void Spares::refill_soon() {
  if (failures_ == 0) refill_at(std::min(refill_due_, base::after(refill_delay)));
}

std::unique_ptr<Process> Spares::start() const {
  return std::make_unique<Process>(loop_, sandbox_, max_workers_, cache_);
}

void Spares::refill() {
  if (oldest_first_.size() >= count_) return;
  try {
    const auto place = oldest_first_.insert(oldest_first_.end(), start());
    (*place)->set_events({.on_ended = [this, place](const KeeperReport& report) {
      const std::string reason = explain(**place, report);
      oldest_first_.erase(place);
      note_failure(reason);
    }});
    touch_free_memory();
    refill_at(base::after(refill_delay));
  } catch (const std::exception& error) {
    note_failure(error.what());
  }
}

void Spares::refill_at(base::Deadline when) {
  timer_.cancel();
  refill_due_ = oldest_first_.size() < count_ ? when : base::never;
  if (refill_due_ == base::never) return;
  timer_.at(when, [this] {
    refill_due_ = base::never;
    refill();
  });
}

void Spares::note_failure(std::string_view reason) {
  log::warning("lost a spare executor: {}", reason);
  refill_at(++failures_ <= max_failures ? base::after(first_retry * (1 << (failures_ - 1)))
                                        : base::never);
}

void try_out(control::EventLoop& loop, const Sandbox& sandbox) {
  Process process(loop, sandbox, 1);
  std::string failure = "no executor had started in it after two minutes";
  process.set_events({.on_connected = [&loop] { loop.stop(); },
                      .on_ended =
                          [&](const KeeperReport& report) {
                            failure =
                                "starting an executor in it ended with " + explain(process, report);
                            loop.stop();
                          }});
  control::Timer deadline(loop);
  deadline.at(base::after(2min), [&loop] { loop.stop(); });
  loop.run();
  if (!process.is_connected()) {
    throw Error(ErrorCode::InvalidSettings, "the sandbox is not available: " + failure);
  }
}

}  // namespace rfaas::node
