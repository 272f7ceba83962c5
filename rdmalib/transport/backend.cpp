#include "rdmalib/transport/backend.hpp"

#include <algorithm>
#include <tuple>

namespace rdmalib {

bool Backend::is_set_up_by(const Settings& given) const {
  return std::ranges::any_of(
      settings, [&](const Setting& setting) { return given.contains(std::string(setting.key)); });
}

std::span<const Backend> backends() {
#define RFAAS_DESCRIBE(folder) folder::backend(),
  // Never freed: other threads may outlive main.
  static const auto* const all = new std::vector<Backend>{RFAAS_FOR_EACH_BACKEND(RFAAS_DESCRIBE)};
#undef RFAAS_DESCRIBE
  return *all;
}

const Backend* find_backend(TransportKind kind) {
  const auto found = std::ranges::find(backends(), kind, &Backend::kind);
  return found != backends().end() ? &*found : nullptr;
}

std::string backend_names() {
  std::string names;
  for (const Backend& backend : backends()) {
    if (!names.empty()) names += &backend == &backends().back() ? " or " : ", ";
    names += backend.name;
  }
  return names;
}

Cards find_cards(const Host& host, const Settings& settings, std::string_view address) {
  Cards cards;
  for (const Backend& backend : backends()) {
    if (backend.cards == nullptr) continue;
    for (Card& card : backend.cards(host, settings)) {
      card.transport = backend.kind;
      cards.push_back(std::move(card));
    }
  }
  if (address.empty() || std::ranges::count(cards, address, &Card::ip_address) == 0) return cards;
  for (Card& card : cards) {
    if (card.usable() && card.ip_address != address) {
      card.obstacle = "is not at the chosen address " + std::string(address);
    }
  }
  return cards;
}

// Reading a card's state can take its firmware milliseconds, and a lease asks for each of its
// nodes.
Cards local_cards(const Settings& settings, const std::string& address) {
  struct Answer {
    base::Deadline expiry;
    Settings settings;
    std::string address;
    Cards cards;
  };
  thread_local Answer last;
  if (base::Clock::now() >= last.expiry || last.settings != settings || last.address != address) {
    last.cards = find_cards(Host::current(), settings, address);
    std::tie(last.settings, last.address) = std::tie(settings, address);
    last.expiry = base::after(std::chrono::milliseconds(50));
  }
  return last.cards;
}

}  // namespace rdmalib
