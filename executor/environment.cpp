#include "executor/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"

namespace rfaas::executor {
namespace {

namespace fs = std::filesystem;

void require_writable(const wire::Load& order, const fs::path& folder) {
  const auto holds = [&](const fs::path& writable) {
    return std::ranges::mismatch(writable, folder).in1 == writable.end();
  };
  if (!order.writable || std::ranges::any_of(*order.writable, holds)) return;
  throw Error(ErrorCode::AccessDenied,
              fmt::format("the working folder {} lies under no folder that the node's operator has "
                          "made writable (with executor_manager --writable)",
                          base::printable(order.application.working_folder)));
}

}  // namespace

void enter_working_folder(const wire::Load& order) {
  const fs::path folder = order.application.working_folder;
  if (folder.empty()) {
    if (!order.application.has_data) return;
    for (const fs::path& path :
         fs::directory_iterator(fs::path(order.folder) / wire::data_folder)) {
      if (fs::exists(path.filename())) {
        throw Error(ErrorCode::InvalidArgument,
                    fmt::format("the sandbox has a folder of its own at {}, so rename that one of "
                                "the lease's files",
                                base::printable(fs::absolute(path.filename()).native())));
      }
      fs::create_symlink(path, path.filename());
    }
    return;
  }
  require_writable(order, folder.lexically_normal());
  if (::chdir(folder.c_str()) != 0) {
    throw Error(errno == EACCES ? ErrorCode::AccessDenied : ErrorCode::InvalidArgument,
                fmt::format("cannot enter the working folder {}: {}",
                            base::printable(folder.native()), base::errno_text(errno)));
  }
  require_writable(order, fs::current_path());  // A link may have led elsewhere.
}

Variables variables_to_change(const wire::Application& application) {
  Variables wanted(application.environment.begin(), application.environment.end());
  const bool names_threads = wanted.contains(wire::thread_variables[0]);
  for (const char* name : wire::thread_variables) {
    if (names_threads) {
      // OpenMP alone takes a list, with a number for each level of nesting.
      const std::string levels = application.environment.at(wire::thread_variables[0]);
      wanted.try_emplace(name, levels.substr(0, levels.find(',')));
    } else if (application.cores_per_worker != 1) {
      wanted.try_emplace(name, std::to_string(application.cores_per_worker));
    }
  }
  wanted.erase(wire::files_variable);
  std::erase_if(wanted, [](const auto& one) { return variable(one.first) == one.second; });
  return wanted;
}

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace rfaas::executor
