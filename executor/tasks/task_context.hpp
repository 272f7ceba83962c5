#pragma once

#include <deque>

#include "common/wire/executor_messages.hpp"
#include "executor/tasks/mailbox.hpp"
#include "executor/tasks/value_store.hpp"

namespace rfaas::executor {

/// What the workers of one executor share for their tasks.
struct TaskContext {
  explicit TaskContext(const wire::Load& load)
      : order(load),
        store(load.workers * load.memory_mib_per_worker << 20),
        mailboxes(load.workers) {}

  /// A peer may still be reading what it has mapped through a link that is no longer in use. So
  /// such a link, with its loans, lasts as long as the process.
  void keep_for_ever(std::shared_ptr<link::ValueLink> link) {
    const base::Lock lock(mutex);
    kept_links.push_back(std::move(link));
  }

  const wire::Load& order;
  ValueStore store;
  std::vector<Mailbox> mailboxes;  ///< By the workers' places.
  base::Mutex mutex;
  std::vector<std::shared_ptr<link::ValueLink>> kept_links RFAAS_GUARDED_BY(mutex);
};

}  // namespace rfaas::executor
