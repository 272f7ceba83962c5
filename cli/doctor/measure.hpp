#pragma once

#include <memory>

#include "cli/client_flags.hpp"

namespace rfaas::cli::checks {

/// Keeps what a client's log says of the way that its calls take. It has all of that once the lease
/// is released.
class LogRecorder {
 public:
  struct Route {
    std::string text;  ///< "using tcp, since ..."
    bool is_slow = false;
  };

  /// The sink that the options have, if any, still gets every line.
  explicit LogRecorder(ClientOptions& options);

  [[nodiscard]] Route last_route() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// `rfaas doctor --measure`. Returns the exit status: 1 if a node could not be called.
int measure_nodes(const ClientFlags& flags, bool as_json);

}  // namespace rfaas::cli::checks
