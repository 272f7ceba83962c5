#include "benchmarks/cluster/measurements.hpp"
#include "benchmarks/cluster/workload.hpp"
#include "server/resource_manager/lease_scheduler.hpp"

namespace rfaas::bench {
namespace {

using base::Clock;
using cluster::LeaseScheduler;

/// Nodes that agree to everything, under a steady number of leases.
class SteadyCluster {
 public:
  explicit SteadyCluster(std::size_t nodes)
      : scheduler_(
            ledger_,
            {[this] { return workload_.id(); },
             [this](const std::string& /*node*/, const wire::Reserve& request) {
               asked_.push_back(request);
             },
             nullptr,
             [this](LeaseScheduler::Ticket /*ticket*/, const LeaseScheduler::Answer& answer) {
               if (const auto* placed = std::get_if<wire::Placed>(&answer))
                 grants_ = placed->grants;
             }},
            {}),
        leases_(nodes * ClusterWorkload::leases_per_node) {
    for (std::size_t number = 0; number < nodes; ++number) {
      const wire::Join join = workload_.node(number);
      ledger_.add(join.name, {join.host, join.port}, join, {});
    }
    for (auto& lease : leases_) replace(lease);
    churn(leases_.size());
  }

  /// Ends leases picked at random, and places a new one for each.
  DecisionCost churn(std::size_t count) {
    deciding_ = {};
    const auto start = Clock::now();
    for (std::size_t i = 0; i < count; ++i) replace(leases_[workload_.below(leases_.size())]);
    const auto each = [count](Microseconds time) {
      return time.count() / static_cast<double>(count);
    };
    return {each(deciding_), each(Clock::now() - start)};
  }

 private:
  void replace(std::vector<wire::Grant>& lease) {
    for (const wire::Grant& grant : lease) {
      ledger_.apply(grant.node, {{{.share = grant.share, .state = wire::ShareState::Ended}}});
    }
    const wire::Place request = workload_.request();
    const auto start = Clock::now();
    scheduler_.submit(request, "owner", 0, start);
    scheduler_.advance(start);
    for (const wire::Reserve& reserve : asked_) scheduler_.reserved(reserve.share);
    deciding_ += Clock::now() - start;

    lease = std::exchange(grants_, {});
    if (lease.empty()) throw std::runtime_error("a lease found no room; simulate more nodes");
    for (const wire::Grant& grant : lease) {
      wire::ShareRecord share = ledger_.find(grant.node)->shares.at(grant.share);
      share.state = wire::ShareState::Running;
      ledger_.apply(grant.node, {{share}});
    }
    asked_.clear();
  }

  ClusterWorkload workload_;
  cluster::Ledger ledger_;
  LeaseScheduler scheduler_;
  std::vector<wire::Reserve> asked_;
  std::vector<wire::Grant> grants_;
  std::vector<std::vector<wire::Grant>> leases_;
  Clock::duration deciding_{};
};

}  // namespace

std::array<DecisionCost, 2> measure_decisions(std::array<std::size_t, 2> nodes) {
  constexpr int turns = 9;
  constexpr std::size_t leases_per_turn = 20'000;
  std::array<SteadyCluster, 2> clusters{SteadyCluster(nodes[0]), SteadyCluster(nodes[1])};
  std::array<std::vector<double>, 2> decisions;
  std::array<std::vector<double>, 2> cycles;
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t size = 0; size < clusters.size(); ++size) {
      const DecisionCost cost = clusters.at(size).churn(leases_per_turn);
      decisions.at(size).push_back(cost.decision_us);
      cycles.at(size).push_back(cost.cycle_us);
    }
  }
  return {{{median(decisions[0]), median(cycles[0])}, {median(decisions[1]), median(cycles[1])}}};
}

}  // namespace rfaas::bench
