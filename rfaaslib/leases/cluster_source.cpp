#include <algorithm>

#include "base/os/locks.hpp"
#include "common/settings/address.hpp"
#include "common/wire/placement_messages.hpp"
#include "rfaaslib/leases/refusals.hpp"
#include "rfaaslib/leases/source.hpp"

namespace rfaas::detail {
namespace {

class ClusterSource final : public CoreSource {
 public:
  ClusterSource(ControlThread& thread, std::string_view address, const ClientOptions& options)
      : address_(settings::parse_address(address)), connections_(thread, options) {
    manager();
  }

  /// A node that the resource manager can use may be out of this client's reach. What such nodes
  /// were to give is asked for again, from others.
  Shares acquire(const CoreRequest& demand, const std::stop_token& stop,
                 std::chrono::nanoseconds& connecting) override {
    Shares shares;
    Refusals refusals;
    std::vector<std::string> avoid = demand.avoid;
    try {
      for (bool let_down = true; let_down;) {
        const std::size_t avoided = avoid.size();
        const auto grants = place(demand, total_cores(shares), avoid, stop);
        claim(grants, demand, stop, connecting, shares,
              [&](const wire::Grant& grant, const Error& error) {
                refusals.add(grant.node, error);
                avoid.push_back(grant.node);
              });
        let_down = avoid.size() > avoided;
      }
    } catch (const Error& error) {
      if (total_cores(shares) >= demand.request.min_cores) return shares;
      Usage unused;
      release_all(shares, unused);
      if (refusals.empty() || error.code() != ErrorCode::NoCapacity) throw;
      throw refusals.summary(demand.request.min_cores);
    }
    return shares;
  }

 private:
  std::shared_ptr<Session> manager() {
    const base::Lock lock(mutex_);
    if (!manager_ || manager_->closed())
      manager_ = connections_.session(address_.host, address_.port);
    return manager_;
  }

  std::vector<wire::Grant> place(const CoreRequest& demand, unsigned held,
                                 const std::vector<std::string>& avoid,
                                 const std::stop_token& stop) {
    const wire::Acquire& all = demand.request;
    const bool has_enough = held >= all.min_cores;
    const std::chrono::milliseconds wait(
        has_enough ? 0
                   : base::milliseconds_until(
                         std::min(demand.wait_until, base::never - std::chrono::hours(1))));
    const wire::Place request{.lease = all.lease,
                              .cores = all.cores - held,
                              .min_cores = has_enough ? all.cores_per_worker : all.min_cores - held,
                              .memory_mib_per_core = all.memory_mib_per_core,
                              .library = demand.library,
                              .wait = wait,
                              .avoid = avoid,
                              .cores_per_worker = all.cores_per_worker};
    const std::shared_ptr<Session> session = manager();
    std::vector<wire::Grant> grants = session->ask(request, wait).get(stop).grants;

    std::uint64_t granted = 0;
    for (const wire::Grant& grant : grants) granted += grant.cores;
    const auto avoided = [&](const wire::Grant& grant) {
      return std::ranges::count(avoid, grant.node) > 0;
    };
    if (granted < request.min_cores || granted > request.cores ||
        std::ranges::any_of(grants, avoided)) {
      throw Error(ErrorCode::ProtocolError,
                  "the resource manager's grant does not fit the request");
    }
    return grants;
  }

  template <class OnRefusal>
  void claim(const std::vector<wire::Grant>& grants, const CoreRequest& demand,
             const std::stop_token& stop, std::chrono::nanoseconds& connecting, Shares& shares,
             OnRefusal on_refusal) {
    std::vector<std::shared_ptr<NodeConnection>> nodes;
    {
      const Stopwatch stopwatch(connecting);
      for (const wire::Grant& grant : grants)
        nodes.push_back(connections_.node(grant.host, grant.port));
    }
    for (std::size_t i = 0; i < grants.size(); ++i) {
      wire::Acquire request = demand.request;
      request.share = grants[i].share;
      request.granted = true;
      request.cores = request.min_cores = grants[i].cores;
      try {
        {
          const Stopwatch stopwatch(connecting);
          nodes[i]->describe(stop);
        }
        shares.push_back(demand.take(nodes[i], grants[i].node, request, stop));
      } catch (const Error& error) {
        on_refusal(grants[i], error);
      }
    }
  }

  settings::Address address_;
  NodeConnections connections_;
  base::Mutex mutex_;
  std::shared_ptr<Session> manager_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<CoreSource> cluster_source(ControlThread& thread, std::string_view address,
                                           const ClientOptions& options) {
  return std::make_unique<ClusterSource>(thread, address, options);
}

}  // namespace rfaas::detail
