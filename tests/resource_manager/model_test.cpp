// The scheduler and the ledger against model nodes, with every message delayed at random.

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "server/resource_manager/lease_scheduler.hpp"
#include "tests/resource_manager/ids.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;
using wire::ShareState;

struct ModelNode {
  Room size;
  bool linked = false;
  bool draining = false;
  std::map<wire::Id, wire::ShareRecord> shares{};
  std::deque<std::function<void()>> to_node{};
  std::deque<std::function<void()>> to_manager{};

  [[nodiscard]] Room free() const {
    Room room = size;
    for (const auto& [id, share] : shares) {
      room = {room.cores - share.cores, room.memory_mib - share.memory_mib};
    }
    return room;
  }
  [[nodiscard]] bool fits(const wire::ShareRecord& share) const {
    return share.cores <= free().cores && share.memory_mib <= free().memory_mib;
  }
};

class Model {
 public:
  Model(unsigned seed, bool database_clients) : random_(seed), database_clients_(database_clients) {
    for (const char* name : {"a", "b", "c", "d", "e"})
      nodes_[name].size = {1 + below(8), 80 + below(80)};
    restart_manager();
  }

  void step() {
    auto& [name, node] = any_of(nodes_);
    const std::uint32_t dice = below(1000);
    if (dice < 250) {
      deliver(node.to_node);
    } else if (dice < 600) {
      deliver(node.to_manager);
    } else if (dice < 680) {
      submit();
    } else if (dice < 880) {
      use_a_share(name, node);
    } else if (dice < 910) {
      if (database_clients_) lease_directly(name, node);
    } else if (dice < 950) {
      now_ += std::chrono::milliseconds(below(300));
    } else {
      upset(name, node, dice - 950);
    }
    scheduler_->advance(now_);
  }

  /// What must hold whatever is in flight.
  void check_books() const {
    std::uint64_t free = 0;
    std::uint64_t tenants = 0;
    for (const auto& [name, node] : ledger_->nodes()) {
      std::uint64_t leased = 0;
      for (const auto& [id, share] : node.shares) {
        leased += share.cores;
        if (share.tenant == "ada" && !node.draining) tenants += share.cores;
      }
      free += node.free().cores;
      // Only a race with a database's client puts more on the books than the node has.
      if (node.draining || (database_clients_ && leased > node.size.cores)) {
        ASSERT_EQ(node.free().cores, 0U);
      } else {
        ASSERT_EQ(node.free().cores + leased, node.size.cores);
      }
    }
    ASSERT_EQ(ledger_->free_cores(), free);
    ASSERT_EQ(ledger_->cores_held_by("ada"), tenants);
  }

  /// Once nothing is in flight, the books are the nodes' own.
  void check_against_nodes() {
    for (bool busy = true; busy;) {
      busy = false;
      for (auto& [name, node] : nodes_) busy |= deliver(node.to_node) || deliver(node.to_manager);
      scheduler_->advance(now_);
      for (const auto& [name, node] : nodes_) busy |= !node.to_node.empty();
    }
    for (const auto& [name, node] : nodes_) {
      const NodeRecord* known = ledger_->find(name);
      ASSERT_EQ(known != nullptr, node.linked);
      if (known == nullptr) continue;
      ASSERT_EQ(known->free(), node.draining ? Room{} : node.free());
      ASSERT_EQ(known->shares.size(), node.shares.size());
      for (const auto& [id, share] : node.shares)
        ASSERT_EQ(known->shares.at(id).state, share.state);
    }
  }

  void check_that_every_request_ends() {
    for (int round = 0; round < 10; ++round) {
      now_ += 10s;
      check_against_nodes();
    }
    EXPECT_TRUE(open_.empty());
    EXPECT_EQ(scheduler_->next_wake(), base::never);
    EXPECT_GT(granted_, 20);
  }

 private:
  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
  template <class Map>
  typename Map::value_type& any_of(Map& map) {
    return *std::next(map.begin(), below(map.size()));
  }

  static bool deliver(std::deque<std::function<void()>>& queue) {
    if (queue.empty()) return false;
    const auto message = std::move(queue.front());
    queue.pop_front();
    message();
    return true;
  }

  void submit() {
    const std::uint32_t cores = 1 + below(10);
    const wire::Place place{.lease = test::id(below(50)),
                            .cores = cores,
                            .min_cores = 1 + below(cores),
                            .memory_mib_per_core = below(3) * 10,
                            .library = test::digest(below(3)),
                            .wait = below(3) * 500ms};
    const bool tenant = below(3) == 0;
    open_[scheduler_->submit(place, tenant ? "ada" : "owner", tenant ? 10 : 0, now_)] = place;
  }

  void answered(LeaseScheduler::Ticket ticket, const LeaseScheduler::Answer& answer) {
    const auto request = open_.extract(ticket);
    ASSERT_TRUE(request) << "answered twice, or after it was abandoned";
    if (std::holds_alternative<Error>(answer)) return;
    std::uint32_t cores = 0;
    for (const wire::Grant& grant : std::get<wire::Placed>(answer).grants) {
      EXPECT_TRUE(ever_reserved_.contains(grant.share));
      cores += grant.cores;
      claimable_.insert(grant.share);
    }
    EXPECT_TRUE(cores >= request.mapped().min_cores && cores <= request.mapped().cores);
    ++granted_;
  }

  void reserve(ModelNode& node, const wire::Reserve& request) {
    const wire::ShareRecord share{.share = request.share,
                                  .lease = request.lease,
                                  .tenant = request.tenant,
                                  .state = ShareState::Reserved,
                                  .granted = true,
                                  .cores = request.cores,
                                  .memory_mib = request.cores * request.memory_mib_per_core};
    EXPECT_TRUE(node.fits(share) || database_clients_) << "the resource manager overbooked a node";
    if (node.fits(share) && !node.draining) {
      node.shares.emplace(share.share, share);
      ever_reserved_.insert(share.share);
      node.to_manager.emplace_back([this, id = share.share] { scheduler_->reserved(id); });
    } else {
      node.to_manager.emplace_back([this, id = share.share] {
        scheduler_->refused(id, {ErrorCode::NoCapacity, "full"}, now_);
      });
    }
  }

  void report(const std::string& name, ModelNode& node, const wire::ShareRecord& share) {
    const wire::Report news{{share}, node.draining, {{{share.tenant, test::digest(below(3))}}}};
    if (share.state > ShareState::Running) {
      node.shares.erase(share.share);
    } else {
      node.shares[share.share] = share;
    }
    if (!node.linked) return;
    // A second report of the same thing must change nothing.
    for (std::uint32_t times = 1 + below(2); times > 0; --times) {
      node.to_manager.emplace_back([this, name, news] { ledger_->apply(name, news); });
    }
  }

  /// Claims it, lets it expire, shrinks it or releases it.
  void use_a_share(const std::string& name, ModelNode& node) {
    if (node.shares.empty()) return;
    wire::ShareRecord share = any_of(node.shares).second;
    if (share.state == ShareState::Reserved) {
      if (!claimable_.contains(share.share) && below(4) > 0) return;
      share.state = claimable_.contains(share.share) && below(5) > 0 ? ShareState::Running
                                                                     : ShareState::Expired;
    } else if (share.cores > 1 && below(3) == 0) {
      share.memory_mib -= share.memory_mib / share.cores--;
    } else {
      share.state = ShareState::Ended;
    }
    report(name, node, share);
  }

  void lease_directly(const std::string& name, ModelNode& node) {
    const wire::ShareRecord share{.share = test::id(++ids_),
                                  .tenant = "owner",
                                  .state = ShareState::Running,
                                  .cores = 1 + below(3),
                                  .memory_mib = 30};
    if (node.fits(share) && !node.draining) report(name, node, share);
  }

  void upset(const std::string& name, ModelNode& node, std::uint32_t dice) {
    if (dice == 0) {
      restart_manager();
    } else if (dice < 4) {
      unlink(name, node);
      if (dice > 1) node = {node.size};
    } else if (dice == 4) {
      node.draining = true;
      if (node.linked) node.to_manager.emplace_back([this, name] { ledger_->drain(name); });
    } else if (dice < 12 && !open_.empty()) {
      const LeaseScheduler::Ticket ticket = any_of(open_).first;
      open_.erase(ticket);
      scheduler_->abandon(ticket);
    } else if (!node.linked) {
      wire::Join join{.cores = node.size.cores,
                      .memory_mib = node.size.memory_mib,
                      .admits_tenants = name != "a"};
      join.state.draining = node.draining;
      for (const auto& [id, share] : node.shares) join.state.shares.push_back(share);
      node.linked = true;
      ledger_->add(name, {}, join, {});
    }
  }

  void unlink(const std::string& name, ModelNode& node) {
    node.linked = false;
    node.to_node.clear();
    node.to_manager.clear();
    if (!scheduler_) return;
    ledger_->remove(name);
    scheduler_->lost(name, now_);
  }

  void restart_manager() {
    scheduler_.reset();
    open_.clear();
    for (auto& [name, node] : nodes_) unlink(name, node);
    const auto send_reserve = [this](const std::string& name, const wire::Reserve& request) {
      ModelNode& node = nodes_.at(name);
      EXPECT_TRUE(node.linked && (name != "a" || request.tenant == "owner"));
      node.to_node.emplace_back([this, &node, request] { reserve(node, request); });
    };
    const auto send_withdraw = [this](const std::string& name, const wire::Withdraw& notice) {
      ModelNode& node = nodes_.at(name);
      if (!node.linked) return;
      node.to_node.emplace_back([this, name, &node, id = notice.share] {
        EXPECT_FALSE(claimable_.contains(id));
        if (node.shares.contains(id))
          report(name, node, {.share = id, .state = ShareState::Expired});
      });
    };
    scheduler_.emplace(ledger_.emplace(),
                       LeaseScheduler::Effects{
                           [this] { return test::id(++ids_); }, send_reserve, send_withdraw,
                           [this](auto ticket, const auto& answer) { answered(ticket, answer); }},
                       LeaseScheduler::Limits{});
  }

  std::mt19937 random_;
  bool database_clients_;
  LeaseScheduler::Time now_;
  std::uint64_t ids_ = 0;
  int granted_ = 0;
  std::map<std::string, ModelNode> nodes_;
  std::map<LeaseScheduler::Ticket, wire::Place> open_;
  std::set<wire::Id> ever_reserved_;
  std::set<wire::Id> claimable_;
  std::optional<Ledger> ledger_;
  std::optional<LeaseScheduler> scheduler_;
};

void run_model(bool database_clients) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Model model(seed, database_clients);
    for (int step = 1; step <= 5000 && !testing::Test::HasFailure(); ++step) {
      model.step();
      model.check_books();
      if (step % 200 == 0) model.check_against_nodes();
    }
    if (testing::Test::HasFailure()) return;
    model.check_that_every_request_ends();
  }
}

TEST(Model, FreePlusLeasedAlwaysEqualsTheTotal) { run_model(false); }

TEST(Model, TheBooksRecoverFromEveryRaceWithADatabasesClients) { run_model(true); }

}  // namespace
}  // namespace rfaas::cluster
