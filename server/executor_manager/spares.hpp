#pragma once

#include <list>
#include <memory>

#include "server/executor_manager/process.hpp"

namespace rfaas::node {

/// Executor processes that were started ahead of the leases that will get them.
class Spares {
 public:
  /// See Process for `cache`.
  Spares(control::EventLoop& loop, const Sandbox& sandbox, unsigned count,
         std::uint32_t max_workers, std::string cache);
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares();

  /// The oldest, or null. It is replaced a little later, so as not to slow its lease's start.
  std::unique_ptr<Process> take();

  /// Replaces the missing ones soon, as when a lease has ended.
  void refill_soon();

  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }

  /// A new process, which is no spare. Throws std::system_error.
  [[nodiscard]] std::unique_ptr<Process> start() const;

 private:
  void refill();
  void refill_at(base::Deadline when);
  void note_failure(std::string_view reason);

  control::EventLoop& loop_;
  const Sandbox& sandbox_;
  unsigned count_;
  std::uint32_t max_workers_;
  std::string cache_;
  std::list<std::unique_ptr<Process>> oldest_first_;
  unsigned failures_ = 0;
  base::Deadline refill_due_ = base::never;
  base::Clock::time_point last_taken_{};
  control::Timer timer_;
};

/// Starts one executor in the sandbox, running `loop` meanwhile. Throws Error if that fails.
void try_out(control::EventLoop& loop, const Sandbox& sandbox);

}  // namespace rfaas::node
