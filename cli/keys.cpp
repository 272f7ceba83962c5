#include <fmt/core.h>

#include "cli/subcommands.hpp"
#include "common/control/keyring.hpp"
#include "common/program/command_line.hpp"
#include "common/reports/table.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::cli {
namespace {

using program::Arguments;
using program::UsageError;

Arguments parse_keys(program::Words words) {
  return program::CommandLine("rfaas keys",
                              "Manages the keys that follow from the owner's, which it creates "
                              "if there is none.")
      .positional("ACTION", "list, issue TENANT, revoke TENANT, or token for the HTTP API's")
      .optional_positional("TENANT", "The tenant's name")
      .option("output", "FILE", "issue: the new key file (TENANT.key)")
      .option("cores", "N", "issue: the most cores that the tenant may hold")
      .option("key-file", "FILE", "The owner's key ($RFAAS_KEY_FILE, or ~/.config/rfaas/key)")
      .flag("json", "list: print JSON")
      .parse(words);
}

void check_usage(const std::string& action, const Arguments& arguments) {
  const bool takes_tenant = action == "issue" || action == "revoke";
  if (!takes_tenant && action != "list" && action != "token") {
    throw UsageError(settings::shown(action) + " is none of list, issue, revoke and token");
  }
  if (takes_tenant != arguments.has("TENANT")) {
    throw UsageError(fmt::format("{} takes {} tenant's name", action, takes_tenant ? "a" : "no"));
  }
  if (action != "issue" && (arguments.has("output") || arguments.has("cores"))) {
    throw UsageError("--output and --cores go with issue");
  }
  if (action != "list" && arguments.has("json")) throw UsageError("--json goes with list");
}

void list(const control::Keyring& keyring, bool as_json) {
  reports::Table table({"tenant", "max_cores"});
  for (const control::Tenant& tenant : keyring.tenants()) {
    table.add({tenant.name, tenant.max_cores != 0 ? tenant.max_cores : reports::Cell()});
  }
  program::print(as_json ? table.json() + "\n" : table.text());
}

}  // namespace

int keys(program::Words words) {
  const Arguments arguments = parse_keys(words);
  const std::string action = arguments.text("ACTION").value_or("");
  check_usage(action, arguments);
  const std::string tenant = arguments.text("TENANT").value_or("");
  const std::uint32_t max_cores = arguments.integer<std::uint32_t>("cores", 1).value_or(0);

  const control::Keyring keyring(arguments.text("key-file").value_or(""));
  if (action == "issue") {
    const std::string output = arguments.text("output").value_or(tenant + ".key");
    keyring.issue(tenant, max_cores, output);
    program::print(output + "\n");
  } else if (action == "revoke") {
    keyring.revoke(tenant);
  } else if (action == "token") {
    program::print(keyring.http_token() + "\n");
  } else {
    list(keyring, arguments.has("json"));
  }
  return 0;
}

}  // namespace rfaas::cli
