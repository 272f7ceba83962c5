#pragma once

#include <sys/types.h>

#include <filesystem>

#include "common/control/key_file.hpp"
#include "common/settings/address.hpp"

namespace rfaas::bench {

/// The resource_manager next to this program, on loopback, with a key and a database of its own.
class ServerProcess {
 public:
  ServerProcess();
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess() { stop(); }

  [[nodiscard]] const settings::Address& address() const { return address_; }
  [[nodiscard]] const control::Credential& credential() const { return credential_; }
  [[nodiscard]] double resident_kib() const;

 private:
  void start();
  void stop();

  std::filesystem::path folder_;
  pid_t id_ = 0;
  settings::Address address_;
  control::Credential credential_;
};

}  // namespace rfaas::bench
