#pragma once

#include "cli/client_flags.hpp"
#include "common/control/key_file.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rfaas::cli::checks {

using rdmalib::Finding;
using rdmalib::Findings;
using Status = Finding::Status;

struct SurveyedNode {
  std::string name;
  settings::Address address;
  rdmalib::Cards cards{};
  std::optional<Error> failure{};  ///< Why it did not answer, if it did not.
};

struct Survey {
  Findings findings;
  std::vector<SurveyedNode> nodes;
};

/// Asks every node of the database or resource manager in `flags` how it is, many at a time.
/// `wants_card` makes it a warning if one has none that can be used.
Survey survey_nodes(const ClientFlags& flags, const control::Credential& key, bool wants_card);

}  // namespace rfaas::cli::checks
