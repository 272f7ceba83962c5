#include "executor/restart.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/os/mapping.hpp"
#include "base/text.hpp"

namespace rfaas::executor {
namespace {

/// Holds the number of a descriptor with the Handover.
constexpr const char* handover_variable = "RFAAS_HANDOVER";

struct RestartState {
  wire::Load load{};
  std::vector<ChosenCopy> dependencies{};
  std::vector<int> descriptors{};  ///< The manager's socket comes last.
  Variables to_restore{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.load, self.dependencies, self.descriptors, self.to_restore);
  }
};

// NOLINTBEGIN(concurrency-mt-unsafe): the process has one thread, before and after.
void apply(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    if ((value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str())) != 0) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("cannot set the variable \"{}\"", base::printable(name)));
    }
  }
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

void restart(const ManagerLink& manager, const LeaseOrder& order, const Variables& lease,
             const Variables& loader) {
  apply(lease);
  RestartState handover{order.load, order.dependencies};
  for (const auto& descriptor : order.descriptors) handover.descriptors.push_back(descriptor.get());
  handover.descriptors.push_back(manager.descriptor());
  for (const int descriptor : handover.descriptors) ::fcntl(descriptor, F_SETFD, 0);
  // The programs that a function runs must not get the libraries that were meant for it.
  for (const auto& [name, value] : loader) handover.to_restore[name] = variable(name);
  handover.to_restore[handover_variable] = std::nullopt;

  const auto file = base::own(::memfd_create("rfaas-handover", 0), "create a memfd");
  base::write_all(file.get(), wire::encode(handover), "write a memfd");
  apply(loader);
  apply({{handover_variable, std::to_string(file.get())}});

  std::vector<std::string> words = order.load.application.wrapper;
  const bool wrapped = !words.empty();
  // The link has a suffix if the program has been installed again since a spare started.
  words.push_back(std::filesystem::read_symlink("/proc/self/exe").replace_filename("executor"));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  ::execvp(arguments[0], arguments.data());
  throw Error(wrapped || errno == E2BIG ? ErrorCode::InvalidArgument : ErrorCode::SystemError,
              fmt::format("cannot run the {} {}: {}", wrapped ? "wrapper" : "executor",
                          base::printable(words[0]), base::errno_text(errno)));
}

std::optional<Resumed> resume() {
  const std::optional<std::string> number = variable(handover_variable);
  if (!number) return std::nullopt;
  const base::Descriptor file(std::stoi(*number));
  auto handover = wire::decode<RestartState>(
      base::FileView(file.get(), "the lease's order, which the wrapper must leave open").bytes());
  apply(handover.to_restore);

  Resumed resumed{{}, {std::move(handover.load), std::move(handover.dependencies)}};
  for (const int descriptor : handover.descriptors) {
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    resumed.order.descriptors.emplace_back(descriptor);
  }
  resumed.manager = std::move(resumed.order.descriptors.at(handover.descriptors.size() - 1));
  resumed.order.descriptors.pop_back();
  return resumed;
}

}  // namespace rfaas::executor
