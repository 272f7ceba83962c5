#include "executor/dependencies.hpp"

#include <fmt/core.h>
#include <gnu/libc-version.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "common/loader/elf.hpp"
#include "common/loader/search.hpp"

namespace rfaas::executor {
namespace {

namespace fs = std::filesystem;
using wire::Dependency;

std::uint32_t own_glibc() {
  const std::string_view version = ::gnu_get_libc_version();
  std::uint32_t minor = 0;
  std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  return minor;
}

wire::Obstacle needs_newer_glibc(const std::string& who, std::uint32_t minor) {
  return {.unsuitable = fmt::format("{} needs glibc 2.{}, and the node has glibc {} (build it on "
                                    "the node's system, or against an older sysroot)",
                                    who, minor, ::gnu_get_libc_version())};
}

/// Empty if there is no library there.
std::optional<wire::Build> build_at(const std::string& path, decltype(loader::describe) read) {
  try {
    return read(base::FileView(path).bytes()).build;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

/// The runtime of a sanitizer must be the first library of its process.
bool is_sanitizer(std::string_view name) {
  return std::ranges::any_of(std::array{"libasan.", "libtsan.", "liblsan.", "libhwasan.",
                                        "libclang_rt.asan", "libclang_rt.tsan"},
                             [&](const char* start) { return name.starts_with(start); });
}

void append_to_list(std::string& list, const std::string& more) {
  if (!more.empty()) list += (list.empty() ? "" : ":") + more;
}

class LoadPlanner {
 public:
  explicit LoadPlanner(const wire::Load& order)
      : order_(order), all_(order.application.dependencies) {}

  LoadPlan plan() && {
    // The usual library needs nothing but the C++ runtime, which is loaded already.
    if (std::ranges::all_of(all_, [this](const auto& one) { return keeps_loaded_copy(one); })) {
      return {};
    }
    search();
    for (std::uint32_t place = 0; place < all_.size(); ++place) decide(place);
    if (plan_.obstacle) return std::move(plan_);
    if (!search_path_.empty() || !first_.empty() || replaces_loaded_) {
      append_to_list(first_, preloads_);
      if (!first_.empty()) put_in_front("LD_PRELOAD", first_);
      if (!search_path_.empty()) put_in_front("LD_LIBRARY_PATH", search_path_);
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::string sent_copy(const Dependency& dependency) const {
    return order_.folder + "/" + dependency.path;
  }

  [[nodiscard]] std::string found_copy(const Dependency& dependency) const {
    const auto found = found_.find(dependency.name);
    return found != found_.end() ? found->second : "";
  }

  /// The executor uses this library itself, and so gives it up only for a later release.
  [[nodiscard]] bool keeps_loaded_copy(const Dependency& dependency) const {
    const auto loaded = loaded_.find(dependency.name);
    if (loaded == loaded_.end()) return false;
    if (dependency.build.glibc > own_glibc()) return true;
    const auto build = build_at(loaded->second, loader::describe);
    return !build || build->symbol_versions >= dependency.build.symbol_versions;
  }

  [[nodiscard]] bool uses_sent_copy(const Dependency& dependency) const {
    return !dependency.path.empty() && dependency.build.glibc <= own_glibc() &&
           !keeps_loaded_copy(dependency);
  }

  [[nodiscard]] bool finds_sent_copy(const Dependency& dependency) const {
    std::error_code absent;
    return fs::equivalent(found_copy(dependency), sent_copy(dependency), absent);
  }

  [[nodiscard]] std::string lease_variable(const std::string& name) const {
    const auto given = order_.application.environment.find(name);
    return given != order_.application.environment.end() ? given->second
                                                         : variable(name).value_or("");
  }

  void put_in_front(const std::string& name, std::string list) {
    append_to_list(list, lease_variable(name));
    plan_.loader_variables[name] = std::move(list);
  }

  /// Adds the folders of sent copies to the search path if $ORIGIN does not lead there.
  void search() {
    const std::string library = order_.folder + "/" + order_.application.library;
    found_ = loader::locate_dependencies(library, lease_variable("LD_LIBRARY_PATH"));
    std::vector<std::string> folders;
    for (const Dependency& dependency : all_) {
      if (!uses_sent_copy(dependency) || finds_sent_copy(dependency)) continue;
      const std::string folder = fs::path(sent_copy(dependency)).parent_path();
      if (std::ranges::count(folders, folder) > 0) continue;
      folders.push_back(folder);
      append_to_list(search_path_, folder);
    }
    if (folders.empty()) return;
    std::string whole = search_path_;
    append_to_list(whole, lease_variable("LD_LIBRARY_PATH"));
    found_ = loader::locate_dependencies(library, whole);
  }

  void decide(std::uint32_t place) {
    const Dependency& dependency = all_[place];
    if (keeps_loaded_copy(dependency)) {
      // The search path might otherwise give the executor an earlier release.
      if (!dependency.path.empty()) append_to_list(preloads_, loaded_.at(dependency.name));
      return;
    }
    const std::string path = choose_copy(place);
    if (path.empty()) return;
    if (is_sanitizer(dependency.name)) {
      append_to_list(first_, path);
      // A report then ends as a crash does, with a backtrace in the call's error.
      put_in_front("ASAN_OPTIONS", "abort_on_error=1:print_legend=0");
    } else if (loaded_.contains(dependency.name)) {
      append_to_list(preloads_, path);
      replaces_loaded_ = true;
    } else {
      plan_.dependencies.push_back(
          {dependency.name, path, uses_sent_copy(dependency) && !finds_sent_copy(dependency)});
    }
  }

  /// Empty if there is none to be had yet.
  std::string choose_copy(std::uint32_t place) {
    const Dependency& dependency = all_[place];
    if (uses_sent_copy(dependency)) return sent_copy(dependency);
    std::string found = finds_sent_copy(dependency) ? "" : found_copy(dependency);
    const bool would_load = dependency.build.glibc <= own_glibc();
    if (!found.empty() && (!would_load || is_same_build(dependency, found))) return found;
    // The loader does not get as far as those that only a missing one needs. If the node seems to
    // have them, the next attempt will tell.
    const bool reached = found_.empty() || found_.contains(dependency.name);
    if (!reached &&
        (!plan_.obstacle || !would_load || is_same_build(dependency, dependency.client_path))) {
      return {};
    }
    if (would_load) {
      if (!plan_.obstacle) plan_.obstacle.emplace();
      plan_.obstacle->missing_dependencies.push_back(place);
    } else {
      plan_.obstacle = needs_newer_glibc("its dependency " + base::printable(dependency.name),
                                         dependency.build.glibc);
    }
    return {};
  }

  static bool is_same_build(const Dependency& dependency, const std::string& path) {
    return build_at(path, loader::identify) == dependency.build;
  }

  const wire::Load& order_;
  const std::vector<Dependency>& all_;
  loader::Locations loaded_ = loader::loaded_libraries();
  loader::Locations found_;
  std::string search_path_;
  std::string first_;
  std::string preloads_;
  bool replaces_loaded_ = false;
  LoadPlan plan_;
};

}  // namespace

LoadPlan plan_load(const wire::Load& order, base::Bytes library) {
  if (const std::uint16_t machine = loader::machine_of(library); machine != loader::own_machine()) {
    return {wire::Obstacle{
        .unsuitable = fmt::format("it was built for another processor: {}, and the node is {}",
                                  loader::machine_name(machine),
                                  loader::machine_name(loader::own_machine()))}};
  }
  if (const std::uint32_t glibc = loader::describe(library).build.glibc; glibc > own_glibc()) {
    return {needs_newer_glibc("it", glibc)};
  }
  return order.application.dependencies.empty() ? LoadPlan{} : LoadPlanner(order).plan();
}

}  // namespace rfaas::executor
