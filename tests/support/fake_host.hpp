#pragma once

#include "rdmalib/transport/devices.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::test {

/// A machine with cards, as its sys and dev folders show it.
class FakeHost {
 public:
  struct Port {
    std::string device;
    std::string network = "InfiniBand";  ///< Or RoCE, iWARP, EFA, usNIC or Slingshot.
    std::string gbit = "100";
    std::string ip_address{};  ///< In a subnet of 256.
    std::string near_cpus = "0-1";
    std::uint8_t number = 1;
    bool up = true;
  };

  explicit FakeHost(const std::vector<Port>& ports = {});

  void add(const Port& port);
  void put(const std::string& file, const std::string& line) const;

  /// Words to put before a command, so that it sees these cards and takes itself for another host.
  /// It keeps this machine's network interfaces.
  [[nodiscard]] std::vector<std::string> launcher() const;

  TemporaryFolder root;
  rdmalib::Host host{root.path()};
};

}  // namespace rfaas::test
