#pragma once

#include "common/wire/executor_messages.hpp"
#include "common/wire/node_messages.hpp"

namespace rfaas::node {

/// This machine's cards and transport settings, and which card each new worker gets.
class NodeCards {
 public:
  /// If a card has the IP `address`, no other is used.
  NodeCards(rdmalib::Settings settings, std::string address);

  [[nodiscard]] const rdmalib::Settings& settings() const { return settings_; }

  /// As they are now.
  [[nodiscard]] rdmalib::Cards cards() const;

  /// The CPUs near the fastest of them.
  [[nodiscard]] std::vector<std::uint32_t> near_cpus() const;

  /// Fills in the settings and the cards of a `load` that has its workers and their CPUs. Throws
  /// Error if the order offers cards and none of them can be used.
  void assign(const wire::StartExecutor& order, wire::Load& load);

 private:
  rdmalib::Settings settings_;
  std::string address_;
  std::size_t turn_ = 0;
};

}  // namespace rfaas::node
