#pragma once

#include "base/os/process.hpp"
#include "rfaas/client.hpp"

namespace rfaas::detail {

/// An executor manager that is this process's child, and serves one socket.
class LocalManager {
 public:
  /// Throws Error.
  LocalManager(const base::Descriptor& socket, const ClientOptions& options);
  LocalManager(const LocalManager&) = delete;
  LocalManager& operator=(const LocalManager&) = delete;

  /// Waits for it to end, as it does when the socket closes, and kills it if it does not.
  ~LocalManager();

 private:
  base::ProcessHandle process_;
};

}  // namespace rfaas::detail
