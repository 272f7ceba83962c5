#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/os/installation.hpp"
#include "base/text.hpp"
#include "cli/doctor/measure.hpp"
#include "cli/doctor/nodes.hpp"
#include "cli/subcommands.hpp"
#include "common/control/peer.hpp"
#include "common/reports/table.hpp"

namespace rfaas::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using checks::Finding;
using checks::Findings;
using checks::Status;

/// This machine's private manager needs no key, so only a cluster misses one.
std::optional<control::Credential> check_key(const ClientFlags& flags, Findings& findings) {
  std::error_code unreadable;
  fs::path file;
  try {
    file = control::key_file_path(flags.options.key_file);
    control::Credential key = control::read_key_file(file);
    findings.push_back({"key", Status::Ok,
                        fmt::format("{} is the key of {}, and no other user can read it",
                                    file.string(), control::tenant_of(key.identity))});
    return key;
  } catch (const Error& error) {
    const fs::file_status status = fs::status(file, unreadable);
    const bool exposed =
        is_regular_file(status) &&
        (status.permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none;
    if (flags.is_local() && flags.options.key_file.empty() && !exists(status)) {
      findings.push_back({"key", Status::Ok, "there is none, and only a cluster needs one"});
    } else {
      findings.push_back({"key", Status::Broken, error.what(),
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
      return "fix the devices at both ends, or choose another --transport";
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

/// The client's own warning tells if the call took a slower way than it should have.
Finding check_call(ClientFlags flags, Transport transport) {
  const checks::LogRecorder log(flags.options);
  const std::string in = "Is anybody there?";
  std::string out(in.size(), ' ');
  try {
    const fs::path prefix = base::installation_root();
    Lease lease = flags.connect().lease(
        {.library = prefix / "libexec/rfaas/probe.so", .transport = transport, .hot_timeout = 0ms});
    lease.function("mirror").execute(in, out, {.timeout = flags.options.peer_timeout});
    const std::string call =
        fmt::format("a call to {} over {}", lease.node(), to_string(lease.transport()));
    if (!std::equal(in.rbegin(), in.rend(), out.begin())) {
      return {"call", Status::Broken, call + " gave a wrong result",
              "try another --transport, and report this as a bug"};
    }
    lease.release();
    if (const auto route = log.last_route(); route.is_slow) {
      return {"call", Status::Warning, call + " worked, but not as fast as it might: " + route.text,
              "run rfaas doctor on both machines, and fix the card or the link that it names"};
    }
    return {"call", Status::Ok, call + " gave the right result"};
  } catch (const Error& error) {
    return {"call", error.code() == ErrorCode::NoCapacity ? Status::Warning : Status::Broken,
            fmt::format("no call was made: {}", error.what()), advice_on_call(error.code())};
  }
}

Findings examine(const ClientFlags& flags) {
  const rdmalib::Host host = rdmalib::Host::current();
  const rdmalib::Settings& settings = flags.options.transport_settings;
  Findings findings;
  const auto add = [&](const Findings& more) {
    findings.insert(findings.end(), more.begin(), more.end());
  };
  const rdmalib::Cards cards = rdmalib::fastest_cards(rdmalib::find_cards(host, settings));
  const bool picks_card = flags.transport == Transport::Auto && !cards.empty();
  bool wants_card = picks_card;
  for (const rdmalib::Backend& backend : rdmalib::backends()) {
    const bool named = static_cast<Transport>(backend.kind) == flags.transport;
    wants_card = wants_card || (named && backend.needs == rdmalib::Backend::Needs::MatchingCards);
    if (backend.examine != nullptr) add(backend.examine(host, settings, named));
  }
  const std::optional<control::Credential> key = check_key(flags, findings);
  if (flags.is_local()) {
    findings.push_back(check_call(flags, flags.transport));
    // Auto takes shm here, which says nothing about the card.
    if (picks_card)
      findings.push_back(check_call(flags, static_cast<Transport>(cards.front().transport)));
  } else if (key) {
    const checks::Survey survey = checks::survey_nodes(flags, *key, wants_card);
    add(survey.findings);
    if (std::ranges::any_of(survey.nodes, [](const auto& node) { return !node.failure; })) {
      findings.push_back(check_call(flags, flags.transport));
    }
  }
  return findings;
}

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 3> names{"ok", "warning", "broken"};
  return names.at(static_cast<std::size_t>(status));
}

std::string as_json(const Findings& findings, bool healthy) {
  reports::Table table({"check", "status", "detail", "advice"});
  for (const Finding& finding : findings) {
    table.add({finding.check, name_of(finding.status), finding.detail,
               finding.advice.empty() ? reports::Cell() : reports::Cell(finding.advice)});
  }
  return fmt::format("{{\"healthy\": {}, \"findings\": {}}}\n", healthy, table.json());
}

std::string as_text(const Findings& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{}: {}\n", name_of(finding.status), finding.check,
                        base::printable(finding.detail));
    if (!finding.advice.empty()) text += fmt::format("{:<9}to fix it: {}\n", "", finding.advice);
  }
  return text;
}

}  // namespace

int doctor(program::Words words) {
  program::CommandLine command_line(
      "rfaas doctor", "Checks this machine and a cluster's nodes, and says how to fix faults.");
  command_line.flag("json", "Print JSON")
      .flag("measure", "Time calls to each node, and point out the slow ones")
      .option("timeout", "SECONDS", "How long a manager may be silent (default: 10)");
  const program::Arguments arguments = add_client_flags(command_line).parse(words);
  ClientFlags flags = read_client_flags(arguments);
  flags.options.peer_timeout = std::min(
      control::max_peer_timeout,
      arguments.seconds("timeout", control::min_peer_timeout).value_or(flags.options.peer_timeout));

  if (arguments.has("measure")) return checks::measure_nodes(flags, arguments.has("json"));
  const Findings findings = examine(flags);
  const bool healthy = std::ranges::count(findings, Status::Broken, &Finding::status) == 0;
  program::print(arguments.has("json") ? as_json(findings, healthy) : as_text(findings));
  return healthy ? 0 : 1;
}

}  // namespace rfaas::cli
