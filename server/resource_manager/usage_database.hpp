#pragma once

#include <map>

#include "common/wire/cluster_messages.hpp"
#include "server/resource_manager/sqlite.hpp"

namespace rfaas::cluster {

using ShareRecords = std::map<wire::Id, wire::ShareRecord>;

/// One row for each share that has run. Telling it of a share again, in any order, never counts
/// that share twice: final figures replace any others, and otherwise the latest hold.
class UsageDatabase {
 public:
  /// Creates the file, or brings an earlier release's up to date, in one transaction. Throws Error,
  /// also if a later release or another program made it.
  explicit UsageDatabase(const std::filesystem::path& file);

  /// All of them or none, and on disk when it returns.
  void record(const ShareRecords& shares);

  /// Counts as lost the shares that were running when the file was opened, and that no node has
  /// told of since.
  void give_up_on_silent_shares();

  [[nodiscard]] wire::ListUsage::Reply list(const wire::ListUsage& query);

 private:
  void create_or_migrate();

  sqlite::Connection connection_;
};

/// Folds `news` into what is known of a share, by the database's rule.
void merge(ShareRecords& known, const wire::ShareRecord& news);

}  // namespace rfaas::cluster
