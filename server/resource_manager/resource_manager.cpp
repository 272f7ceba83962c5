#include "server/resource_manager/resource_manager.hpp"

#include "common/control/ids.hpp"
#include "common/program/log.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;
using base::Clock;

/// Longer than the pause between a node's attempts to reach its resource manager.
constexpr auto time_to_rejoin = 2s;

/// Between the first dials to the listed nodes, each of which may look up a name.
constexpr auto dial_spacing = 500us;

}  // namespace

ResourceManager::ResourceManager(control::EventLoop& loop, const Options& options)
    : keyring_(options.key_file),
      server_(loop, {options.listen.host, options.listen.port},
              {[this](const std::string& identity) { return keyring_.secret_of(identity); },
               [this](std::unique_ptr<control::Peer> peer) { sessions_.adopt(std::move(peer)); },
               [](const Error& error) { log::warning("{}", error.what()); }}),
      recorder_(loop, options.usage_database),
      scheduler_(ledger_, effects(),
                 {.grant_lifetime = options.grant_timeout, .ready = base::after(time_to_rejoin)}),
      registry_(loop, ledger_, recorder_, keyring_.owner(), options.node_timeout,
                {[this] { advance(); }, [this] { output_.write_soon(); },
                 [this](const std::string& node) { scheduler_.lost(node, Clock::now()); }}),
      sessions_({keyring_, ledger_, scheduler_, registry_, recorder_, [this] { advance(); }}),
      output_(loop, registry_, options.output_database),
      wake_(loop),
      give_up_(loop) {
  std::chrono::microseconds delay{};
  for (const settings::ExecutorEntry& entry : options.nodes) {
    registry_.list(entry, std::chrono::floor<std::chrono::milliseconds>(delay += dial_spacing));
  }
  output_.write();
  give_up_.at(base::after(time_to_rejoin + options.node_timeout + delay),
              [this] { recorder_.give_up_on_silent_shares(); });
}

settings::Address ResourceManager::address() const {
  return {server_.address().host, server_.address().port};
}

void ResourceManager::add(const settings::ExecutorEntry& entry) {
  registry_.list(entry);
  output_.write_promptly();
}

bool ResourceManager::remove(const std::string& name,
                             std::optional<std::chrono::milliseconds> grace) {
  const bool known = registry_.remove(name, grace);
  output_.write_promptly();
  return known;
}

std::string ResourceManager::metrics() const {
  return cluster::metrics(ledger_, {.known_nodes = registry_.size(),
                                    .clients = sessions_.size(),
                                    .waiting = scheduler_.waiting(),
                                    .usage_database_failing = recorder_.failing(),
                                    .requests = sessions_.counts()});
}

LeaseScheduler::Effects ResourceManager::effects() {
  const auto reserve = [this](const std::string& node, const wire::Reserve& request) {
    registry_.link_to(node)->ask(request, [this, share = request.share](const auto& answer) {
      if (const auto* error = std::get_if<Error>(&answer)) {
        scheduler_.refused(share, *error, Clock::now());
      } else {
        scheduler_.reserved(share);
      }
      advance();
    });
  };
  const auto withdraw = [this](const std::string& node, const wire::Withdraw& notice) {
    if (control::Peer* link = registry_.link_to(node)) link->notify(notice);
  };
  return {control::random_id, reserve, withdraw,
          [this](LeaseScheduler::Ticket ticket, const LeaseScheduler::Answer& answer) {
            sessions_.answer(ticket, answer);
          }};
}

void ResourceManager::advance() {
  scheduler_.advance(Clock::now());
  if (scheduler_.next_wake() >= wake_at_) return;
  wake_at_ = scheduler_.next_wake();
  wake_.at(wake_at_, [this] {
    wake_at_ = base::never;
    advance();
  });
}

}  // namespace rfaas::cluster
