#pragma once

#include <optional>
#include <string>

#include "common/wire/node_messages.hpp"
#include "rfaaslib/calls/scheduler.hpp"

namespace rfaas::detail {

/// All that the client has learnt about why an executor ended.
struct PostMortem {
  std::string node;
  std::optional<wire::ExecutorEnded> report;
  std::optional<Error> node_lost;
  std::optional<std::string> connection_lost;
  bool stopped_for_a_call = false;  ///< One timed out or was cancelled.
  std::optional<Error> released{};  ///< Why its lease is over, if it is.

  /// For a call that was in flight to the worker at this place in the executor, of whose requests
  /// the client had seen so many `answered`.
  [[nodiscard]] Loss judge(const Call& call, std::uint32_t place, std::uint64_t answered) const;

  /// For a task of that worker which may have started, and perhaps was the one running.
  [[nodiscard]] Loss judge_task(std::uint32_t place, const std::string& name,
                                bool was_running) const;
  [[nodiscard]] std::optional<wire::TaskProgress> task_progress(std::uint32_t place) const;

  /// Of the worker at this place, as the executor was stopped.
  [[nodiscard]] WorkerPosition position(std::uint32_t place) const;

  /// Such as "the executor on node n1 crashed with SIGSEGV".
  [[nodiscard]] std::string summary() const;

  /// Whether the process ended by a fault or an exit of its own.
  [[nodiscard]] bool own_fault() const;

 private:
  struct Culprit {
    std::uint32_t place = 0;
    std::uint64_t call = 0;  ///< 0 if it was running a task.
    bool is_proven = false;
  };
  [[nodiscard]] std::optional<Culprit> culprit() const;
  [[nodiscard]] bool blames_other(bool is_culprit) const;
  [[nodiscard]] Loss judge_started(const std::string& name, bool is_culprit,
                                   bool had_finished) const;
  [[nodiscard]] std::string evidence() const;
};

}  // namespace rfaas::detail
