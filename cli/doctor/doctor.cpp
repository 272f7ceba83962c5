#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/doctor/fabric.hpp"
#include "cli/doctor/machine.hpp"
#include "cli/doctor/nodes.hpp"
#include "cli/subcommands.hpp"
#include "common/control/peer.hpp"
#include "common/program/table.hpp"
#include "rdmalib/os/installation.hpp"
#include "rdmalib/os/text.hpp"

namespace rfaas::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using checks::Finding;
using checks::Findings;
using checks::Verdict;

/// This machine's private manager needs no key, so only a cluster misses one.
std::optional<control::Credential> check_key(const ClientFlags& flags, Findings& findings) {
  std::error_code unreadable;
  fs::path file;
  try {
    file = control::key_file_path(flags.options.key_file);
    control::Credential key = control::read_key_file(file);
    findings.push_back({"key", Verdict::Ok,
                        fmt::format("{} is the key of {}, and no other user can read it",
                                    file.string(), control::tenant_of(key.identity))});
    return key;
  } catch (const Error& error) {
    const fs::file_status status = fs::status(file, unreadable);
    const bool exposed =
        is_regular_file(status) &&
        (status.permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none;
    if (flags.is_local() && flags.options.key_file.empty() && !exists(status)) {
      findings.push_back({"key", Verdict::Ok, "there is none, and only a cluster needs one"});
    } else {
      findings.push_back({"key", Verdict::Broken, error.what(),
                          exposed
                              ? "run chmod 600 on it, and replace it if others may have read it"
                              : "copy the managers' key file here, or name it with --key-file"});
    }
    return std::nullopt;
  }
}

std::string advice_on_call(ErrorCode code) {
  switch (code) {
    case ErrorCode::NoCapacity:
      return "try again when a core is free";
    case ErrorCode::TransportUnavailable:
      return "mend the devices at both ends, or choose another --transport";
    case ErrorCode::OutOfMemory:
      return "raise the limit that is named, here and on the node";
    case ErrorCode::LibraryNotFound:
      return "build or install rFaaS again: one of its files is missing";
    case ErrorCode::LibraryNotLoadable:
      return "check that the node has this machine's architecture and system libraries";
    case ErrorCode::Unreachable:
    case ErrorCode::ExecutorLost:
    case ErrorCode::Timeout:
      return "workers listen on ports of their own: check that no firewall blocks them";
    default:
      return "run this again with --verbose, and read the executor manager's log";
  }
}

/// `expect_verbs` names the nodes that tcp should not be needed for.
Finding check_call(const ClientFlags& flags, Transport transport,
                   const std::set<std::string>& expect_verbs = {}) {
  const std::string in = "Is anybody there?";
  std::string out(in.size(), ' ');
  try {
    const fs::path prefix = rdmalib::installation_root();
    const Lease lease = flags.connect().lease(
        {.library = prefix / "libexec/rfaas/probe.so", .transport = transport, .hot_timeout = 0ms});
    lease.function("mirror").execute(in, out, {.timeout = flags.options.peer_timeout});
    const std::string call =
        fmt::format("a call to {} over {}", lease.node(), to_string(lease.transport()));
    if (!std::equal(in.rbegin(), in.rend(), out.begin())) {
      return {"call", Verdict::Broken, call + " gave a wrong result",
              "try another --transport, and report this as a bug"};
    }
    if (lease.transport() == Transport::Tcp && expect_verbs.contains(lease.node())) {
      return {"call", Verdict::Warning, call + " worked, but both ends have RDMA and verbs failed",
              "run this again with --transport verbs to see why"};
    }
    return {"call", Verdict::Ok, call + " gave the right result"};
  } catch (const Error& error) {
    return {"call", error.code() == ErrorCode::NoCapacity ? Verdict::Warning : Verdict::Broken,
            fmt::format("no call was made: {}", error.what()), advice_on_call(error.code())};
  }
}

Findings examine(const ClientFlags& flags) {
  const checks::Machine machine = checks::Machine::current();
  const bool picks_verbs = flags.transport == Transport::Auto && machine.has_rdma();
  Findings findings = check_machine(machine, flags.transport == Transport::Verbs);
  findings.push_back(checks::check_fabric(flags));
  const std::optional<control::Credential> key = check_key(flags, findings);
  if (flags.is_local()) {
    findings.push_back(check_call(flags, flags.transport));
    // Auto takes shm here, which says nothing about the card.
    if (picks_verbs) findings.push_back(check_call(flags, Transport::Verbs));
  } else if (key) {
    checks::Survey survey =
        checks::survey_nodes(flags, *key, picks_verbs || flags.transport == Transport::Verbs);
    findings.insert(findings.end(), survey.findings.begin(), survey.findings.end());
    if (!picks_verbs) survey.nodes_on_rdma.clear();
    if (survey.any_answered) {
      findings.push_back(check_call(flags, flags.transport, survey.nodes_on_rdma));
    }
  }
  return findings;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 3> names{"ok", "warning", "broken"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string as_json(const Findings& findings, bool healthy) {
  program::Table table({"check", "status", "detail", "advice"});
  for (const Finding& finding : findings) {
    table.add({finding.check, name_of(finding.verdict), finding.detail,
               finding.advice.empty() ? program::Cell() : program::Cell(finding.advice)});
  }
  return fmt::format("{{\"healthy\": {}, \"findings\": {}}}\n", healthy, table.json());
}

std::string as_text(const Findings& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{}: {}\n", name_of(finding.verdict), finding.check,
                        rdmalib::printable(finding.detail));
    if (!finding.advice.empty()) text += fmt::format("{:<9}to mend it: {}\n", "", finding.advice);
  }
  return text;
}

}  // namespace

int doctor(program::Words words) {
  program::CommandLine command_line(
      "rfaas doctor", "Checks this machine and a cluster's nodes, and says how to mend faults.");
  command_line.flag("json", "Print JSON")
      .option("timeout", "SECONDS", "How long a manager may be silent (default: 10)");
  const program::Arguments arguments = add_client_flags(command_line).parse(words);
  ClientFlags flags = read_client_flags(arguments);
  flags.options.peer_timeout = std::min(
      control::max_peer_timeout,
      arguments.seconds("timeout", control::min_peer_timeout).value_or(flags.options.peer_timeout));

  const Findings findings = examine(flags);
  const bool healthy = std::ranges::count(findings, Verdict::Broken, &Finding::verdict) == 0;
  program::print(arguments.has("json") ? as_json(findings, healthy) : as_text(findings));
  return healthy ? 0 : 1;
}

}  // namespace rfaas::cli
