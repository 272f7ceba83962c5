#include "server/executor_manager/sandbox/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "rdmalib/transport/backend.hpp"

namespace rfaas::node {

namespace fs = std::filesystem;

Words allowed_variables(const Words& extra) {
  Words names{"LD_LIBRARY_PATH", "LANG",         "LC_ALL",       "TZ",
              "ASAN_OPTIONS",    "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"};
  append(names, extra);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    for (const rdmalib::Backend& backend : rdmalib::backends()) {
      if (std::ranges::any_of(backend.variables,
                              [&](auto start) { return text.starts_with(start); })) {
        names.emplace_back(text.substr(0, text.find('=')));
      }
    }
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  Words variables;
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str())) variables.push_back(name + "=" + value);
  }
  return variables;
}

Words own_variables(const SandboxOptions& options, const fs::path& application) {
  Words variables{
      fmt::format("{}={}", wire::files_variable, (application / wire::data_folder).string())};
  const auto is_passed = [&](const char* name) {
    return std::ranges::count(options.passed_variables, name) > 0 && std::getenv(name) != nullptr;
  };
  for (const char* name : wire::thread_variables) {
    if (!is_passed(name) && !is_passed(wire::thread_variables[0])) {
      variables.push_back(fmt::format("{}=1", name));
    }
  }
  for (const auto& [key, value] : options.transport_settings) {
    variables.push_back(fmt::format("{}{}={}", wire::settings_prefix,
                                    rdmalib::Setting{key, {}, {}}.variable(), value));
  }
  return variables;
}

Words clean_environment(const SandboxOptions& options, const Folders& inside) {
  Words extra = options.passed_variables;
  extra.emplace_back("PATH");
  Words variables = allowed_variables(extra);
  append(variables, own_variables(options, inside.application));
  append(variables, {"HOME=" + inside.scratch.string(), "TMPDIR=" + inside.scratch.string()});
  return variables;
}

}  // namespace rfaas::node
