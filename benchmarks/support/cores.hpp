#pragma once

#include <optional>
#include <vector>

#include "cli/client_flags.hpp"

namespace rfaas::bench {

/// The cores that the calling thread may use, in order.
std::vector<unsigned> allowed_cores();

/// Keeps the calling thread on some cores for as long as it lives. The threads and processes that
/// it starts meanwhile stay there for good.
class CoreBinding {
 public:
  explicit CoreBinding(const std::vector<unsigned>& cores);
  CoreBinding(const CoreBinding&) = delete;
  CoreBinding& operator=(const CoreBinding&) = delete;
  ~CoreBinding();

 private:
  std::vector<unsigned> before_;
};

/// A client for measuring. With `lease.pin_threads`, the calling thread has a core to itself for
/// as long as this lives, and a local manager gets only the others. Where they would be too few
/// for the lease, it warns and leaves the thread free.
class PlacedClient {
 public:
  PlacedClient(const cli::ClientFlags& flags, const LeaseOptions& lease);

  [[nodiscard]] const Client& get() const { return *client_; }
  [[nodiscard]] bool is_bound() const { return own_core_.has_value(); }

 private:
  std::optional<Client> client_;
  std::optional<CoreBinding> own_core_;
};

}  // namespace rfaas::bench
