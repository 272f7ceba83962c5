#pragma once

#include <optional>
#include <string>

#include "common/wire/node_messages.hpp"

namespace rfaas::detail {

/// All that the client has learnt about why an executor ended.
struct PostMortem {
  std::string node;
  std::optional<wire::ExecutorEnded> report;
  std::optional<Error> node_lost;
  std::optional<std::string> connection_lost;
  bool stopped_for_a_call = false;  ///< One timed out or was cancelled.
  bool released = false;

  /// A call that was in flight then.
  struct Victim {
    std::string function;
    std::uint32_t worker = 0;  ///< Its place in the executor.
    std::uint64_t call = 0;
    bool oldest = false;  ///< Of its worker's calls, so it may have been running.
    bool alone = false;   ///< No other worker had a call.
  };

  [[nodiscard]] Error explain(const Victim& victim) const;

  /// Such as "the executor on node n1 crashed with SIGSEGV".
  [[nodiscard]] std::string summary() const;

  /// Whether the process ended by a fault or an exit of its own.
  [[nodiscard]] bool own_fault() const;
};

}  // namespace rfaas::detail
