#include <thread>

#include "tests/soak/caller.hpp"
#include "tests/soak/footprint.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::soak {
namespace {

class SoakClient {
 public:
  SoakClient(const Settings& settings, std::string cluster, ClientSlot& slot)
      : settings_(settings), cluster_(std::move(cluster)), slot_(slot), random_(settings.seed) {}

  /// A Client from start to end. Each lease lasts up to `lease_time`.
  void live(unsigned leases, Clock::duration lease_time) {
    std::optional client = Client::connect(cluster_, {.peer_timeout = settings_.peer_timeout});
    for (; leases > 0 && board().phase != Phase::After; --leases) {
      if (std::optional<Lease> lease = try_lease(*client)) use(*lease, random_.up_to(lease_time));
    }
    const Timed timed(slot_, slot_.steps[0], "ending a client");
    client.reset();
  }

  [[nodiscard]] bool has_leased() const { return has_leased_; }

 private:
  std::optional<Lease> try_lease(const Client& client) {
    const Timed timed(slot_, slot_.steps[0], "taking a lease");
    try {
      return client.lease({.library = test::library("soak_functions"),
                           .cores = random_.from_one_to(2),
                           .transport = settings_.transport,
                           .hot_timeout = random_.one_in(3) ? 1ms : 0ms,
                           .process_per_worker = random_.one_in(3),
                           .min_cores = random_.one_in(2) ? 1U : 0U,
                           .wait = settings_.peer_timeout,
                           .load_timeout = 3 * settings_.peer_timeout});
    } catch (const Error& error) {
      check_refusal(error);
      std::this_thread::sleep_for(20ms);
      return std::nullopt;
    }
  }

  void use(Lease& lease, Clock::duration time) {
    const Clock::time_point until = Clock::now() + time;
    std::deque<Caller> callers;
    {
      std::vector<std::jthread> threads;
      for (unsigned i = 0; i < threads_per_client; ++i) {
        threads.emplace_back(
            &Caller::run, &callers.emplace_back(settings_, slot_, i, lease, random_.word()), until);
      }
    }
    if (board().phase == Phase::After) {
      const Timed timed(slot_, slot_.steps[0], "a lease's recovery");
      while (!every_worker_serves(lease, random_)) std::this_thread::sleep_for(20ms);
    }
    if (random_.one_in(3)) callers.front().release_with_calls_in_flight();
    const Timed timed(slot_, slot_.steps[0], "a release");
    lease.release();
    has_leased_ = true;
    ++slot_.leases;
  }

  const Settings& settings_;
  std::string cluster_;
  ClientSlot& slot_;
  Random random_;
  bool has_leased_ = false;
};

}  // namespace

void run_client(const Settings& settings, const std::string& cluster, ClientSlot& slot) {
  SoakClient client(settings, cluster, slot);
  // System libraries keep some things from their first use on.
  while (!client.has_leased() && board().phase != Phase::After) client.live(1, 1ms);
  const Footprint before = Footprint::of(::getpid());
  while (board().phase != Phase::After) client.live(8, 10 * settings.peer_timeout);
  require_return("a client", ::getpid(), before, settings.bound());
}

}  // namespace rfaas::soak
