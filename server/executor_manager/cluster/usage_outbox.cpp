#include "server/executor_manager/cluster/usage_outbox.hpp"

#include "base/os/files.hpp"
#include "base/os/process.hpp"
#include "common/control/digest.hpp"
#include "common/control/ids.hpp"
#include "common/program/log.hpp"

namespace rfaas::cluster {
namespace {

using wire::ShareState;

/// A journal is rewritten once it has this many entries, most of them out of date.
constexpr std::size_t entries_worth_compacting = 4096;

/// In a journal, this state marks a share as removed.
constexpr ShareState acknowledged = ShareState::Expired;

}  // namespace

void UsageOutbox::guarded(const auto& work) {
  if (folder_.empty()) return;
  try {
    work();
  } catch (const std::runtime_error& error) {
    if (std::exchange(failing_, true)) return;
    log::warning("{}; usage that is not yet recorded is kept in memory only", error.what());
  }
}

UsageOutbox::UsageOutbox(std::filesystem::path folder) : folder_(std::move(folder)) {
  guarded([this] {
    journal_.emplace(folder_);
    Journal::adopt_orphans(folder_, [this](std::span<const wire::ShareRecord> entries) {
      for (wire::ShareRecord share : entries) {
        if (share.state == ShareState::Running) share.state = ShareState::Lost;
        apply(share);
      }
      if (!over_.empty()) rewrite();
    });
  });
}

UsageOutbox::~UsageOutbox() {
  if (journal_ && running_.empty() && over_.empty()) {
    journal_->discard();
  } else {
    maintain();
  }
}

void UsageOutbox::note(const wire::ShareRecord& share) {
  apply(share);
  unsynced_ = true;
  // What follows a torn entry could not be read, so after a failure only a rewrite helps.
  if (!failing_) guarded([&] { journal_->append(share); });
}

void UsageOutbox::acknowledge(const wire::Id& share) {
  if (over_.contains(share)) note({.share = share, .state = acknowledged});
}

std::vector<wire::ShareRecord> UsageOutbox::batch(const std::optional<wire::Id>& after,
                                                  std::size_t count) const {
  std::vector<wire::ShareRecord> shares;
  for (auto at = after ? over_.upper_bound(*after) : over_.begin();
       at != over_.end() && shares.size() < count; ++at) {
    shares.push_back(at->second);
  }
  return shares;
}

void UsageOutbox::maintain() {
  guarded([this] {
    const std::size_t live = running_.size() + over_.size();
    if (failing_ || journal_->entries() > std::max(entries_worth_compacting, 4 * live)) {
      rewrite();
    } else if (unsynced_ && !over_.empty()) {
      journal_->sync();
      unsynced_ = false;
    }
  });
}

void UsageOutbox::apply(const wire::ShareRecord& share) {
  running_.erase(share.share);
  if (share.state == acknowledged) {
    over_.erase(share.share);
  } else {
    (share.state == ShareState::Running ? running_ : over_).insert_or_assign(share.share, share);
  }
}

void UsageOutbox::rewrite() {
  Journal fresh(folder_);
  try {
    for (const auto& [id, share] : running_) fresh.append(share);
    for (const auto& [id, share] : over_) fresh.append(share);
    fresh.sync();
  } catch (...) {
    fresh.discard();
    throw;
  }
  if (journal_) journal_->discard();
  journal_ = std::move(fresh);
  failing_ = false;
  unsynced_ = false;
}

std::filesystem::path default_outbox_folder(std::string_view cluster_secret) {
  const wire::Digest digest = control::sha256(std::as_bytes(std::span(cluster_secret)));
  try {
    return base::state_folder() / "outbox" /
           fmt::format("{}-{}", base::host_name(), control::to_hex(std::span(digest).first(4)));
  } catch (const std::runtime_error& error) {
    log::warning("{}; usage that is not yet recorded is kept in memory only", error.what());
    return {};
  }
}

}  // namespace rfaas::cluster
