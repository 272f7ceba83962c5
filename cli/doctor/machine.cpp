#include "cli/doctor/machine.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <set>

#include "rdmalib/os/text.hpp"

namespace rfaas::cli::checks {
namespace {

namespace fs = std::filesystem;

/// Below this, the two ends of one connection and their buffers do not fit.
constexpr std::uint64_t least_lockable = std::uint64_t{2} << 20;

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

/// "ACTIVE" from a file that holds "4: ACTIVE", and all of a line that has no such number.
std::string value_in(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  const std::size_t colon = line.find(": ");
  return colon == std::string::npos ? line : line.substr(colon + 2);
}

/// The capability counts only in the first user namespace, which alone maps every id.
bool may_lock_any_amount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0 &&
         value_in("/proc/self/uid_map").ends_with(" 4294967295");
}

Finding check_port(const std::string& device, const fs::path& port, Verdict if_unusable) {
  const std::string name = fmt::format("{} port {}", device, port.filename().string());
  const std::string state = value_in(port / "state");
  if (state == "ACTIVE") return {"link", Verdict::Ok, name + " is active"};
  return {"link", if_unusable,
          fmt::format("{} is {} (physically {})", name, state, value_in(port / "phys_state")),
          state == "INIT" ? "the cable works: start a subnet manager, such as opensm, on the fabric"
                          : "check its cable and switch port, and bring its interface up with "
                            "ip link set INTERFACE up"};
}

Finding check_address(const Machine& machine, const std::string& device, Verdict if_unusable) {
  const auto found = std::ranges::find_if(machine.addresses, [&](const auto& address) {
    return address.rdma_device == device && address.up;
  });
  if (found == machine.addresses.end()) {
    return {"device", if_unusable, device + " has no IP address on an interface that is up",
            "give its interface one with ip address add; on InfiniBand, run modprobe ib_ipoib "
            "first"};
  }
  return {"device", Verdict::Ok,
          fmt::format("{} has the address {} on {}", device, found->ip_address, found->interface)};
}

/// Once there is an address, auto tries verbs: so these have to work.
void check_device_files(const Machine& machine, Findings& findings) {
  const fs::path folder = machine.root / "dev/infiniband";
  const auto check = [&](const fs::path& file, std::string_view module) {
    if (::access(file.c_str(), R_OK | W_OK) == 0) return;
    const int cause = errno;
    findings.push_back(
        {"device", Verdict::Broken,
         fmt::format("cannot open {}: {}", file.string(), rdmalib::errno_text(cause)),
         cause == ENOENT
             ? fmt::format("run modprobe {}; in a container, pass /dev/infiniband in", module)
             : "install rdma-core, whose udev rules open it to all users"});
  };
  check(folder / "rdma_cm", "rdma_ucm");
  for (const fs::path& entry : entries_of(machine.root / "sys/class/infiniband_verbs")) {
    const std::string device = value_in(entry / "ibdev");
    const auto uses_it = [&](const auto& address) { return address.rdma_device == device; };
    if (!device.empty() && std::ranges::any_of(machine.addresses, uses_it)) {
      check(folder / entry.filename(), "ib_uverbs");
    }
  }
}

Finding check_locked_memory(const Machine& machine) {
  const std::string check = "locked-memory";
  if (!machine.lockable_bytes) return {check, Verdict::Ok, "there is no limit"};
  const std::string limit = "the limit is " + rdmalib::format_size(*machine.lockable_bytes);
  if (!machine.has_rdma()) return {check, Verdict::Ok, limit + ", and only verbs would need more"};
  const bool too_low = *machine.lockable_bytes < least_lockable;
  return {check, too_low ? Verdict::Broken : Verdict::Warning,
          limit + (too_low ? ", too little for a connection on verbs"
                           : ", which all buffers and connections on verbs must fit in"),
          "run ulimit -l unlimited; if that is refused, have memlock raised in "
          "/etc/security/limits.conf, or LimitMEMLOCK in a systemd unit"};
}

}  // namespace

Machine Machine::current() {
  Machine machine{.addresses = rdmalib::network_addresses()};
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      !may_lock_any_amount()) {
    machine.lockable_bytes = limit.rlim_cur;
  }
  return machine;
}

bool Machine::has_rdma() const {
  return std::ranges::any_of(
      addresses, [](const auto& address) { return address.up && !address.rdma_device.empty(); });
}

Findings check_machine(const Machine& machine, bool needs_verbs) {
  const Verdict if_unusable =
      needs_verbs && !machine.has_rdma() ? Verdict::Broken : Verdict::Warning;
  const std::set<fs::path> devices = entries_of(machine.root / "sys/class/infiniband");
  Findings findings;
  if (devices.empty() && needs_verbs) {
    findings.push_back({"device", Verdict::Broken, "there is no RDMA device",
                        "load the card's driver, or leave out --transport verbs"});
  } else if (devices.empty()) {
    findings.push_back({"device", Verdict::Ok, "there is no RDMA device, so calls use shm or tcp"});
  }
  for (const fs::path& device : devices) {
    findings.push_back(check_address(machine, device.filename(), if_unusable));
    for (const fs::path& port : entries_of(device / "ports")) {
      findings.push_back(check_port(device.filename(), port, if_unusable));
    }
  }
  if (machine.has_rdma()) check_device_files(machine, findings);
  findings.push_back(check_locked_memory(machine));
  return findings;
}

}  // namespace rfaas::cli::checks
