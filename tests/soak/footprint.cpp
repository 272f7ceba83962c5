#include "tests/soak/footprint.hpp"

#include <fmt/core.h>

#include <sstream>

#include "tests/soak/soak.hpp"
#include "tests/support/eventually.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::soak {
namespace {

std::size_t count_shared_mappings(pid_t process) {
  std::istringstream maps(test::read_file(fmt::format("/proc/{}/maps", process)));
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    const std::size_t last_permission = line.find(' ') + 4;
    if (line[last_permission] == 's') ++count;
  }
  return count;
}

}  // namespace

Footprint Footprint::of(pid_t process) {
  return {test::open_descriptors(process), count_shared_mappings(process),
          test::status_figure(process, "Threads"), test::descendants(process).size()};
}

Footprint Footprint::at_rest(pid_t process) {
  for (Footprint last = of(process);;) {
    std::this_thread::sleep_for(100ms);
    const Footprint now = of(process);
    if (std::exchange(last, now) == now) return now;
  }
}

std::string Footprint::text() const {
  return fmt::format("{} descriptors, {} shared mappings, {} threads, {} descendants", descriptors,
                     shared_mappings, threads, descendants);
}

void require_return(const std::string& name, pid_t process, const Footprint& before,
                    std::chrono::milliseconds limit) {
  Footprint now;
  const auto returned = [&] {
    now = Footprint::of(process);
    return now.descriptors <= before.descriptors && now.shared_mappings <= before.shared_mappings &&
           now.threads <= before.threads && now.descendants <= before.descendants;
  };
  if (test::eventually(returned, std::chrono::ceil<std::chrono::seconds>(limit))) return;
  throw std::runtime_error(
      fmt::format("{} is left with {}; it had {}", name, now.text(), before.text()));
}

}  // namespace rfaas::soak
