#include "server/executor_manager/keeper/memory_guard.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/kernel_files.hpp"
#include "server/executor_manager/keeper/processes.hpp"

namespace rfaas::node {
namespace {

using namespace std::chrono_literals;
using base::Clock;

class CgroupGuard final : public MemoryGuard {
 public:
  explicit CgroupGuard(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (::mkdir(folder_.c_str(), S_IRWXU) != 0) base::throw_errno("create " + folder_.string());
    base::write_text(folder_ / "memory.oom.group", "1");
    base::write_text(folder_ / "memory.swap.max", "0");
    procs_ = base::own(::open((folder_ / "cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC),
                       "open an executor's cgroup");
  }
  ~CgroupGuard() override { ::rmdir(folder_.c_str()); }

  [[nodiscard]] int procs_descriptor() const override { return procs_.get(); }

  void limit(std::uint64_t bytes) override {
    base::write_text(folder_ / "memory.max", std::to_string(bytes));
  }

  [[nodiscard]] bool is_exceeded() const override {
    return base::number_after(base::read_text(folder_ / "memory.events"), "oom_kill ") > 0;
  }

  void end_all() override { base::write_text(folder_ / "cgroup.kill", "1"); }

  [[nodiscard]] ResourceUse consumption() const override {
    return {std::chrono::microseconds(
                base::number_after(base::read_text(folder_ / "cpu.stat"), "usage_usec ")),
            base::leading_number(base::read_text(folder_ / "memory.peak")).value_or(0)};
  }

 private:
  std::filesystem::path folder_;
  base::Descriptor procs_;
};

/// A limit on address space would count the client's pool, and reservations that are never touched.
class PollingGuard final : public MemoryGuard {
 public:
  explicit PollingGuard(bool wrapped) : wrapped_(wrapped) {}

  void watch(pid_t executor) override {
    executor_ = executor;
    tree_ = {executor};
  }

  void limit(std::uint64_t bytes) override {
    limit_ = bytes;
    next_check_ = Clock::now();
    next_refresh_ = base::after(100ms);
  }

  [[nodiscard]] base::Deadline next_check() const override { return next_check_; }

  void check() override {
    if (executor_ == 0 || limit_ == 0) {
      next_check_ = base::never;
      return;
    }
    refresh_tree();
    const Tally resident = tally("status", "RssAnon:", "VmSwap:");
    std::uint64_t bytes = resident.total;
    // After a fork, several processes count the same pages. Proportional sizes put that right, but
    // are slow to read, and some kernels all but leave huge pages out of them.
    if (bytes > limit_ && tree_.size() > 1) {
      const std::uint64_t proportional = tally("smaps_rollup", "Pss_Anon:", "SwapPss:").total;
      if (proportional > 0) bytes = std::max(proportional, resident.largest);
    }
    seen_.peak_bytes = std::max(seen_.peak_bytes, bytes);
    exceeded_ = exceeded_ || bytes > limit_;
    const std::chrono::milliseconds until_full((limit_ - std::min(limit_, bytes)) / bytes_per_ms);
    next_check_ = base::after(std::clamp(until_full, 20ms, 1000ms));
  }

  [[nodiscard]] bool is_exceeded() const override { return exceeded_; }
  [[nodiscard]] ResourceUse consumption() const override { return seen_; }

 private:
  struct Tally {
    std::uint64_t total = 0;
    std::uint64_t largest = 0;  ///< Of one process.
  };

  /// About as fast as a few threads can fault fresh pages in.
  static constexpr std::uint64_t bytes_per_ms = std::uint64_t{4} << 20;

  /// Finding descendants costs more than measuring them, and an idle executor makes no new ones.
  void refresh_tree() {
    seen_.cpu_time = std::max(seen_.cpu_time, cpu_time_of(executor_));
    const bool is_idle = tree_.size() == 1 && seen_.cpu_time == cpu_time_at_refresh_;
    if (is_idle || Clock::now() < next_refresh_) return;
    cpu_time_at_refresh_ = seen_.cpu_time;
    next_refresh_ = base::after(1s);
    // Orphans fall to the keeper, or in a sandbox to the first process in it.
    const pid_t keeper = ::getpid();
    tree_ = process_tree(wrapped_ ? first_in_sandbox() : keeper);
    std::erase(tree_, keeper);
  }

  [[nodiscard]] pid_t first_in_sandbox() const {
    const std::string status = base::read_text(fmt::format("/proc/{}/status", executor_));
    const auto parent = static_cast<pid_t>(base::number_after(status, "PPid:"));
    return parent == 0 || base::line_after(status, "NSpid:").ends_with("\t1") ? executor_ : parent;
  }

  [[nodiscard]] Tally tally(const char* file, const char* resident, const char* swapped) const {
    Tally found;
    for (const pid_t process : tree_) {
      const std::string text = base::read_text(fmt::format("/proc/{}/{}", process, file));
      const std::uint64_t bytes =
          (base::number_after(text, resident) + base::number_after(text, swapped)) << 10;
      found.total += bytes;
      found.largest = std::max(found.largest, bytes);
    }
    return found;
  }

  bool wrapped_;
  pid_t executor_ = 0;
  std::vector<pid_t> tree_;
  std::uint64_t limit_ = 0;
  bool exceeded_ = false;
  ResourceUse seen_;
  std::chrono::nanoseconds cpu_time_at_refresh_{};
  base::Deadline next_check_ = base::never;
  base::Deadline next_refresh_;
};

}  // namespace

std::unique_ptr<MemoryGuard> make_memory_guard(const Launch& launch) {
  if (launch.parent_cgroup.empty()) return std::make_unique<PollingGuard>(launch.wrapped);
  return std::make_unique<CgroupGuard>(launch.parent_cgroup / launch.folders.scratch.filename());
}

}  // namespace rfaas::node
