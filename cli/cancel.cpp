#include <fmt/core.h>

#include "base/os/process.hpp"
#include "base/text.hpp"
#include "cli/manager_query.hpp"
#include "cli/subcommands.hpp"
#include "common/wire/cluster_messages.hpp"

namespace rfaas::cli {

int cancel(program::Words words) {
  program::CommandLine command_line("rfaas cancel",
                                    "Ends a running lease, and tells its client who did it.");
  const program::Arguments arguments =
      add_manager_flags(command_line)
          .positional("LEASE", "Its id as rfaas status shows it, or its name")
          .parse(words);
  const wire::LeaseRow lease = ManagerQuery(arguments)
                                   .ask(wire::CancelLease{arguments.text("LEASE").value_or(""),
                                                          base::user_name(), base::host_name()})
                                   .lease;
  const std::string whose =
      fmt::format("{} of {}@{}", lease.label.name, lease.label.user, lease.label.host);
  program::print(fmt::format("Cancelled {}: {}.\n", lease.lease, base::printable(whose)));
  return 0;
}

}  // namespace rfaas::cli
