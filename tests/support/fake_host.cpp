#include "tests/support/fake_host.hpp"

namespace rfaas::test {

namespace fs = std::filesystem;

FakeHost::FakeHost(const std::vector<Port>& ports) {
  put("boot_id", root.path());
  put("dev/infiniband/rdma_cm", "");
  put("sys/class/infiniband_verbs/abi_version", "6");
  for (const Port& port : ports) add(port);
}

void FakeHost::put(const std::string& file, const std::string& line) const {
  fs::create_directories(fs::path(root / file).parent_path());
  root.write(file, line + "\n");
}

void FakeHost::add(const Port& port) {
  const bool slingshot = port.network == "Slingshot";
  const std::string device = (slingshot ? "sys/class/cxi/" : "sys/class/infiniband/") + port.device;
  put(device + "/device/local_cpulist", port.near_cpus);
  if (slingshot) {
    put(device + "/device/net/hsn0/speed", port.gbit + "000");
    put(device + "/device/net/hsn0/operstate", port.up ? "up" : "down");
    return;
  }
  const std::string folder = device + "/ports/" + std::to_string(port.number);
  put(folder + "/state", port.up ? "4: ACTIVE" : "1: DOWN");
  put(folder + "/phys_state", port.up ? "5: LinkUp" : "2: Polling");
  put(folder + "/rate", port.gbit + " Gb/sec (4X EDR)");
  put(folder + "/link_layer", port.network == "InfiniBand" ? "InfiniBand" : "Ethernet");
  put(device + "/node_type", port.network == "iWARP" ? "4: RNIC" : "1: CA");
  if (port.network == "usNIC") put(device + "/node_type", "6: usNIC UDP");
  if (port.network == "EFA")
    fs::create_symlink("../drivers/efa", root / (device + "/device/driver"));
  put("sys/class/infiniband_verbs/uverbs-" + port.device + "/ibdev", port.device);
  put("dev/infiniband/uverbs-" + port.device, "");
  if (port.ip_address.empty()) return;
  host.addresses.push_back({"ib0", port.ip_address, port.device, port.up, port.number,
                            port.ip_address.substr(0, port.ip_address.rfind('.')) + ".0/24"});
}

std::vector<std::string> FakeHost::launcher() const {
  const std::string script = R"(mount --bind "$0/sys/class" /sys/class &&
    mount --bind "$0/boot_id" /proc/sys/kernel/random/boot_id && exec "$@")";
  return {"unshare", "--map-root-user", "--mount", "sh", "-c", script, root.path()};
}

}  // namespace rfaas::test
