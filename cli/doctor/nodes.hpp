#pragma once

#include <chrono>
#include <set>

#include "cli/client_flags.hpp"
#include "cli/doctor/finding.hpp"
#include "common/control/key_file.hpp"

namespace rfaas::cli::checks {

struct Survey {
  Findings findings;
  bool any_answered = false;
  std::set<std::string> nodes_on_rdma;
};

/// Asks every node of the database or resource manager in `flags` how it is, many at a time.
/// `wants_verbs` makes it a warning if one cannot serve verbs.
Survey survey_nodes(const ClientFlags& flags, const control::Credential& key, bool wants_verbs);

}  // namespace rfaas::cli::checks
