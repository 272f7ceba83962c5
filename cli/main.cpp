#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cli/subcommands.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::cli {
namespace {

struct Subcommand {
  std::string_view name;
  int (*run)(program::Words);
  std::string_view summary;
};

constexpr std::array subcommands{
    Subcommand{"run", run, "Call a function once, from stdin to stdout"},
    Subcommand{"devices", devices, "Write a device database for this machine"},
    Subcommand{"status", status, "Show a cluster's nodes and running leases"},
    Subcommand{"top", top, "Show what they are doing, live"},
    Subcommand{"cancel", cancel, "End a running lease"},
    Subcommand{"usage", usage, "Show what the leases that have ended used"},
    Subcommand{"keys", keys, "Issue and revoke tenants' keys, and print the HTTP token"},
    Subcommand{"doctor", doctor, "Check this machine or a cluster, and say how to fix it"},
    Subcommand{"slurm", slurm, "Run a cluster inside a Slurm job, or executor managers as jobs"},
};

std::string help() {
  std::string text =
      "Runs functions on leased cores.\n\nUsage: rfaas SUBCOMMAND [ARGUMENT...]\n"
      "       rfaas --help | --version\n\n";
  for (const Subcommand& subcommand : subcommands) {
    text += fmt::format("  {:<10}{}\n", subcommand.name, subcommand.summary);
  }
  return text + "\nEach subcommand has its own --help.\n";
}

[[noreturn]] void reject(program::Words words) {
  std::vector<std::string> names(subcommands.size());
  std::ranges::transform(subcommands, names.begin(), &Subcommand::name);
  if (words.empty()) throw program::UsageError("name a subcommand: " + settings::listed(names));
  const auto meant = settings::closest(words.front(), names);
  throw program::UsageError(
      fmt::format("{} is not a subcommand; {}", settings::shown(words.front()),
                  meant ? "did you mean " + *meant + "?" : "they are " + settings::listed(names)));
}

int dispatch(program::Words words) {
  const std::string_view first = words.empty() ? std::string_view() : words.front();
  if (first == "--help" || first == "-h") {
    program::print(help());
    return 0;
  }
  if (first == "--version") {
    program::print("rfaas " RFAAS_VERSION "\n");
    return 0;
  }
  const auto* const found = std::ranges::find(subcommands, first, &Subcommand::name);
  if (found == subcommands.end()) reject(words);
  return found->run(words.subspan(1));
}

}  // namespace
}  // namespace rfaas::cli

int main(int argc, char** argv) {
  return rfaas::program::run_main("rfaas", argc, argv, rfaas::cli::dispatch);
}
