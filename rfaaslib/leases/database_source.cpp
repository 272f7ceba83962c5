#include <algorithm>

#include "common/control/ids.hpp"
#include "common/settings/executors_database.hpp"
#include "rfaaslib/leases/refusals.hpp"
#include "rfaaslib/leases/source.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using settings::ExecutorEntry;

/// One search of the database. It looks for a single node with room, and only then for several.
class DatabaseSearch {
 public:
  DatabaseSearch(NodeConnections& connections, const CoreRequest& demand,
                 const std::stop_token& stop, std::chrono::nanoseconds& connecting)
      : connections_(connections), demand_(demand), stop_(stop), connecting_(connecting) {}

  Shares run(const std::vector<ExecutorEntry>& entries) {
    const unsigned wanted = demand_.request.cores;
    // A node that is slow to answer may be dead. The others are asked while it gets its full time.
    std::vector<Candidate> slow;
    for (const ExecutorEntry& entry : entries) {
      if (std::ranges::count(demand_.avoid, entry.node) > 0) continue;
      const Candidate candidate = dial(entry);
      if (!answers_by(candidate, base::after(250ms))) {
        slow.push_back(candidate);
      } else if (take(candidate, wanted, wanted)) {
        return std::move(shares_);
      }
    }
    std::vector<Candidate> partial = std::exchange(full_, {});
    partial.insert(partial.end(), slow.begin(), slow.end());
    const unsigned least =
        partial.size() == 1 ? demand_.request.min_cores : demand_.request.cores_per_worker;
    for (const Candidate& candidate : partial) {
      if (total_cores(shares_) < wanted && answers_by(candidate, base::never)) {
        take(candidate, least, wanted - total_cores(shares_));
      }
    }
    if (total_cores(shares_) >= demand_.request.min_cores) return std::move(shares_);
    Usage unused;
    release_all(shares_, unused);
    throw refusals_.summary(demand_.request.min_cores);
  }

 private:
  struct Candidate {
    const ExecutorEntry* entry;
    std::shared_ptr<NodeConnection> node;
  };

  Candidate dial(const ExecutorEntry& entry) {
    const Stopwatch stopwatch(connecting_);
    return {&entry, connections_.node(entry.address, entry.port)};
  }

  bool answers_by(const Candidate& candidate, base::Deadline limit) {
    const Stopwatch stopwatch(connecting_);
    return candidate.node->answers_by(stop_, limit);
  }

  bool take(const Candidate& candidate, unsigned least, unsigned most) {
    wire::Acquire request = demand_.request;
    request.share = control::random_id();
    request.min_cores = least;
    request.cores = most;
    try {
      shares_.push_back(demand_.take(candidate.node, candidate.entry->node, request, stop_));
      return true;
    } catch (const Error& error) {
      refusals_.add(candidate.entry->node, error);
      if (error.code() == ErrorCode::NoCapacity && most > request.cores_per_worker)
        full_.push_back(candidate);
      return false;
    }
  }

  NodeConnections& connections_;
  const CoreRequest& demand_;
  const std::stop_token& stop_;
  std::chrono::nanoseconds& connecting_;
  Shares shares_;
  Refusals refusals_;
  std::vector<Candidate> full_;  // They may still have some cores.
};

class DatabaseSource final : public CoreSource {
 public:
  DatabaseSource(ControlThread& thread, const std::filesystem::path& file,
                 const ClientOptions& options)
      : entries_(settings::load_executors_database(file)), connections_(thread, options) {}

  Shares acquire(const CoreRequest& demand, const std::stop_token& stop,
                 std::chrono::nanoseconds& connecting) override {
    return wait_for_capacity(demand, stop, [&] {
      return DatabaseSearch(connections_, demand, stop, connecting).run(entries_);
    });
  }

 private:
  std::vector<ExecutorEntry> entries_;
  NodeConnections connections_;
};

}  // namespace

std::unique_ptr<CoreSource> database_source(ControlThread& thread,
                                            const std::filesystem::path& file,
                                            const ClientOptions& options) {
  return std::make_unique<DatabaseSource>(thread, file, options);
}

}  // namespace rfaas::detail
