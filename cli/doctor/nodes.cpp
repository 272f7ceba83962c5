#include "cli/doctor/nodes.hpp"

#include <fmt/core.h>

#include <map>

#include "common/control/peer.hpp"
#include "common/settings/executors_database.hpp"
#include "common/wire/cluster_messages.hpp"
#include "common/wire/node_messages.hpp"

namespace rfaas::cli::checks {
namespace {

using control::Outcome;

/// Well within the usual limit of 1,024 descriptors.
constexpr std::size_t most_at_once = 512;

struct NodeToSurvey {
  std::string name;
  settings::Address address;
  std::optional<std::string> down{};  ///< Why the resource manager counts it as down, if it does.
};

std::string advice_on(const Error& error, std::string_view program) {
  switch (error.code()) {
    case ErrorCode::AccessDenied:
      return "use a copy of its key file, or a tenant's key that its owner issued; only sandboxed "
             "nodes admit tenants";
    case ErrorCode::ProtocolError:
      return fmt::format("check that this is the port of {}, and of the same release", program);
    default:
      return fmt::format(
          "check that {} runs there, that its --listen names an address that this machine can "
          "reach, and that no firewall is in between",
          program);
  }
}

Finding judge(const NodeToSurvey& node, const Outcome<wire::NodeInfo>& answer, bool wants_card) {
  const std::string name = fmt::format("{} at {}", node.name, to_string(node.address));
  if (const auto* error = std::get_if<Error>(&answer)) {
    return {"node", Status::Broken, fmt::format("{} cannot be used: {}", name, error->what()),
            advice_on(*error, "executor_manager")};
  }
  const auto& info = std::get<wire::NodeInfo>(answer);
  if (node.down) {
    return {"node", Status::Broken,
            fmt::format("{} answers, but its resource manager has lost it: {}", name, *node.down),
            "check the network between the two, and that they have the same key"};
  }
  if (info.draining) {
    return {"node", Status::Warning, name + " is draining, and takes no new leases",
            "start it again, or add it to its resource manager again, if it should stay"};
  }
  std::string state = fmt::format("{} has {} of {} cores free", name, info.free_cores, info.cores);
  const rdmalib::Cards best = rdmalib::fastest_cards(info.cards);
  for (const rdmalib::Card& card : best) state += ", " + to_string(card);
  if (!info.settings.empty()) state += ", and is set up with " + rdmalib::to_string(info.settings);
  if (wants_card && best.empty()) {
    return {"node", Status::Warning, state + ", but has no card that can be used",
            "run rfaas doctor there"};
  }
  return {"node", Status::Ok, state};
}

class Surveyor {
 public:
  Surveyor(const control::Credential& key, std::chrono::milliseconds timeout)
      : key_(key), timeout_(timeout) {}

  /// Throws Error.
  std::vector<NodeToSurvey> nodes_of(const settings::Address& resource_manager) {
    const auto peer = dial(resource_manager);
    std::vector<NodeToSurvey> nodes;
    wire::ListNodes request;
    do {
      const wire::ListNodes::Reply page = page_of(*peer, request);
      for (const wire::NodeRow& row : page.rows) {
        // A node on loopback is on the resource manager's machine, as it is in a grant.
        const bool beside_it = row.host.starts_with("127.") || row.host == "::1";
        const bool is_here = peer->remote_address() == peer->local_address();
        nodes.push_back(
            {row.name, {beside_it && !is_here ? peer->remote_address() : row.host, row.port}});
        if (row.state == wire::NodeState::Down) nodes.back().down = row.problem;
      }
      request.after = page.next;
    } while (!request.after.empty());
    return nodes;
  }

  std::map<std::size_t, Outcome<wire::NodeInfo>> describe(const std::vector<NodeToSurvey>& nodes) {
    std::map<std::size_t, Outcome<wire::NodeInfo>> answers;
    std::map<std::size_t, std::unique_ptr<control::Peer>> asking;
    for (std::size_t next = 0; answers.size() < nodes.size(); loop_.run()) {
      for (; next < nodes.size() && asking.size() < most_at_once; ++next) {
        asking[next] = dial(nodes[next].address);
        asking[next]->ask(wire::DescribeNode{}, [&, place = next](auto answer) {
          answers.emplace(place, std::move(answer));
          loop_.stop();
          asking.erase(std::size_t{place});
        });
      }
    }
    return answers;
  }

 private:
  std::unique_ptr<control::Peer> dial(const settings::Address& address) {
    return control::Peer::dial(loop_, address.host, address.port, key_, timeout_, {});
  }

  wire::ListNodes::Reply page_of(control::Peer& peer, const wire::ListNodes& request) {
    Outcome<wire::ListNodes::Reply> page;
    peer.ask(request, [&](auto answer) {
      page = std::move(answer);
      loop_.stop();
    });
    loop_.run();
    if (const auto* error = std::get_if<Error>(&page)) throw Error(*error);
    return std::get<wire::ListNodes::Reply>(std::move(page));
  }

  control::EventLoop loop_;
  const control::Credential& key_;
  std::chrono::milliseconds timeout_;
};

std::vector<NodeToSurvey> from_database(const std::filesystem::path& file, Findings& findings) {
  std::vector<NodeToSurvey> nodes;
  try {
    for (const settings::ExecutorEntry& entry : settings::load_executors_database(file)) {
      nodes.push_back({entry.node, {entry.address, entry.port}});
    }
    if (nodes.empty()) {
      findings.push_back({"database", Status::Broken, file.string() + " lists no node",
                          "add an entry for each executor manager"});
    }
  } catch (const Error& error) {
    findings.push_back({"database", Status::Broken, error.what(),
                        "correct the file, or name another with --executors-database"});
  }
  return nodes;
}

std::vector<NodeToSurvey> from_manager(Surveyor& surveyor, const settings::Address& address,
                                       Findings& findings) {
  Finding& finding = findings.emplace_back(Finding{"resource-manager", Status::Broken, {}});
  try {
    std::vector<NodeToSurvey> nodes = surveyor.nodes_of(address);
    finding.detail = fmt::format("{} knows of {} node{}", to_string(address), nodes.size(),
                                 nodes.size() == 1 ? "" : "s");
    if (nodes.empty()) {
      finding.advice = "start some, with executor_manager --resource-manager or rfaas slurm start";
    } else {
      finding.status = Status::Ok;
    }
    return nodes;
  } catch (const Error& error) {
    finding.detail = fmt::format("{} cannot be used: {}", to_string(address), error.what());
    finding.advice = advice_on(error, "resource_manager");
    return {};
  }
}

}  // namespace

Survey survey_nodes(const ClientFlags& flags, const control::Credential& key, bool wants_card) {
  Surveyor surveyor(key, flags.options.peer_timeout);
  Survey survey;
  const std::vector<NodeToSurvey> nodes =
      flags.resource_manager ? from_manager(surveyor, *flags.resource_manager, survey.findings)
                             : from_database(flags.executors_database, survey.findings);
  for (const auto& [place, answer] : surveyor.describe(nodes)) {
    survey.findings.push_back(judge(nodes[place], answer, wants_card));
    SurveyedNode& node =
        survey.nodes.emplace_back(SurveyedNode{nodes[place].name, nodes[place].address});
    if (const auto* info = std::get_if<wire::NodeInfo>(&answer)) {
      node.cards = info->cards;
    } else {
      node.failure = std::get<Error>(answer);
    }
  }
  return survey;
}

}  // namespace rfaas::cli::checks
