#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "rfaaslib/leases/client_state.hpp"
#include "rfaaslib/leases/launch.hpp"

namespace rfaas::detail {

/// Behind a Lease: which executor on which node serves each worker, and what is done when one
/// ends. The dispatcher runs the calls meanwhile, and takes none of these locks.
class LeaseState {
 public:
  /// Throws Error.
  LeaseState(std::shared_ptr<ClientState> client, const LeaseOptions& options);
  LeaseState(const LeaseState&) = delete;
  LeaseState& operator=(const LeaseState&) = delete;
  ~LeaseState();

  [[nodiscard]] const std::shared_ptr<Dispatcher>& dispatcher() const {
    return context_->dispatcher;
  }
  [[nodiscard]] const rdmalib::MemoryPool& pool() const { return client_->pool; }
  [[nodiscard]] const std::string& library_name() const { return launcher_.library_name(); }
  [[nodiscard]] const StartupTimes& startup_times() const { return times_; }

  void resize(unsigned cores);
  Usage release();

 private:
  /// When to try something again. The pauses grow.
  struct Retry {
    rdmalib::Clock::duration pause{};
    rdmalib::Deadline at{};

    [[nodiscard]] bool first() const { return pause == pause.zero(); }
    [[nodiscard]] bool due() const { return rdmalib::Clock::now() >= at; }
    void put_off();
  };

  /// An executor, and how its line has fared.
  struct Post {
    std::shared_ptr<Executor> executor;
    unsigned failures = 0;  ///< Starts in a row that the library failed, or crashed right after.
    unsigned mishaps = 0;   ///< Starts in a row that failed for some other reason.
    Retry retry{};
    bool fresh = true;  ///< Its end has not been counted yet.
    bool given_up = false;
  };

  unsigned adopt(const Executors& executors);
  void grow(unsigned cores, unsigned least, StartupTimes& times);
  void shrink(unsigned cores);

  rdmalib::Deadline mend();
  rdmalib::Deadline mend(Post& post);
  void restart(Post& post);
  std::optional<Error> fill_vacancies(rdmalib::Deadline wait_until);
  void refuse(std::span<Worker* const> seats, const Error& error);
  Shares take_unused_shares();

  std::shared_ptr<ClientState> client_;
  std::stop_source stop_;
  std::shared_ptr<const LeaseContext> context_;
  StartupTimes times_;
  Launcher launcher_;

  std::mutex resizing_;
  std::mutex mutex_;  // Held while waiting for nodes. It guards all below.
  Shares shares_;
  std::vector<Post> posts_;
  std::vector<Worker*> vacant_;  // Their node has gone, and they have no cores yet.
  Retry vacancy_retry_;
  std::optional<Error> last_refusal_;
  Usage usage_;
};

}  // namespace rfaas::detail
