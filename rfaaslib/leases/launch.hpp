#pragma once

#include <memory>
#include <span>
#include <vector>

#include "rfaaslib/leases/remote_executor.hpp"
#include "rfaaslib/leases/source.hpp"

namespace rfaas::detail {

using Executors = std::vector<std::shared_ptr<RemoteExecutor>>;

/// Gets cores for a lease's workers, and brings up executors on them.
class Launcher {
 public:
  Launcher(std::shared_ptr<const LeaseContext> context, CoreSource& source,
           std::shared_ptr<const Application> application, wire::LeaseLabel label,
           std::stop_token stop);

  /// Connected executors, not yet open, for the first `least` or more of the workers. A node that
  /// fails meanwhile is left out, and it all starts over. Throws Error, and then holds nothing.
  Executors launch(std::span<const unsigned> workers, unsigned least, base::Deadline wait_until,
                   StartupTimes& times);

  /// One for the same workers and cores as an executor that has ended. Throws Error.
  std::shared_ptr<RemoteExecutor> replace(RemoteExecutor& ended);

  [[nodiscard]] const std::string& library_name() const { return application_->name(); }

 private:
  Executors start_on(const std::shared_ptr<RemoteShare>& share, std::span<const unsigned> workers);
  Executors start_all(const Shares& shares, Executors executors, std::span<const unsigned> workers,
                      StartupTimes& times, std::string& at_node);
  void bring_up(std::shared_ptr<RemoteExecutor>& executor, StartupTimes& times);
  void load_all(std::span<std::shared_ptr<RemoteExecutor>> executors, std::string& at_node);
  std::optional<wire::Obstacle> wait_until_loaded(RemoteExecutor& executor);
  Upload& upload_to(RemoteShare& share) const;
  void set_functions(const std::vector<wire::FunctionInfo>& reported);

  std::shared_ptr<const LeaseContext> context_;
  CoreSource& source_;
  std::stop_token stop_;
  std::shared_ptr<const Application> application_;
  wire::LeaseLabel label_;
  wire::Id lease_;
  bool has_functions_ = false;
  std::atomic<bool> has_warned_{false};  // Of a slow route.
};

}  // namespace rfaas::detail
