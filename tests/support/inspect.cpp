#include "tests/support/inspect.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "tests/support/folder.hpp"

namespace rfaas::test {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(pid_t process) { return fs::path("/proc") / std::to_string(process); }

std::vector<fs::path> entries(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code gone;
  for (fs::directory_iterator at(folder, gone); !gone && at != fs::directory_iterator();
       at.increment(gone)) {
    found.push_back(at->path());
  }
  return found;
}

struct Stat {
  char state = 'X';
  pid_t parent = 0;
};

Stat stat_in(const fs::path& folder) {
  const std::string text = read_file(folder / "stat");
  Stat stat;
  if (const auto name_end = text.rfind(')'); name_end != std::string::npos) {
    std::istringstream(text.substr(name_end + 1)) >> stat.state >> stat.parent;
  }
  return stat;
}

std::uint64_t figure_in(const fs::path& folder, std::string_view name) {
  const std::string text = read_file(folder / "status");
  const std::size_t at = text.find("\n" + std::string(name) + ":");
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + name.size() + 2));
}

}  // namespace

bool is_running(pid_t process) {
  return std::ranges::any_of(entries(folder_of(process) / "task"), [](const fs::path& thread) {
    const char state = stat_in(thread).state;
    return state != 'X' && state != 'Z';
  });
}

std::vector<pid_t> descendants(pid_t process) {
  std::multimap<pid_t, pid_t> children;
  for (const fs::path& folder : entries("/proc")) {
    const std::string name = folder.filename();
    if (name[0] >= '1' && name[0] <= '9') children.emplace(stat_in(folder).parent, std::stoi(name));
  }
  std::vector<pid_t> found{process};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto [first, end] = children.equal_range(found[i]);
    for (auto child = first; child != end; ++child) found.push_back(child->second);
  }
  return {found.begin() + 1, found.end()};
}

std::size_t open_descriptors(pid_t process) { return entries(folder_of(process) / "fd").size(); }

std::size_t mappings(pid_t process) {
  return static_cast<std::size_t>(std::ranges::count(read_file(folder_of(process) / "maps"), '\n'));
}

std::uint64_t status_figure(pid_t process, std::string_view name) {
  return figure_in(folder_of(process), name);
}

bool is_asleep(pid_t process) {
  return std::ranges::all_of(entries(folder_of(process) / "task"),
                             [](const fs::path& thread) { return stat_in(thread).state == 'S'; });
}

std::uint64_t context_switches(pid_t process) {
  std::uint64_t count = 0;
  for (const fs::path& thread : entries(folder_of(process) / "task")) {
    count += figure_in(thread, "voluntary_ctxt_switches") +
             figure_in(thread, "nonvoluntary_ctxt_switches");
  }
  return count;
}

}  // namespace rfaas::test
