#pragma once

#include <memory>
#include <span>
#include <vector>

#include "rfaaslib/leases/executor.hpp"
#include "rfaaslib/leases/source.hpp"

namespace rfaas::detail {

using Executors = std::vector<std::shared_ptr<Executor>>;

/// Gets cores for a lease's empty seats, and brings up executors on them.
class Launcher {
 public:
  Launcher(std::shared_ptr<const LeaseContext> context, Source& source,
           std::shared_ptr<const LibraryFile> library, std::stop_token stop);

  /// Connected executors, not yet open, for the first `least` or more of the seats. A node that
  /// fails meanwhile is left out, and it all starts over. Throws Error, and then holds nothing.
  Executors launch(std::span<Worker* const> seats, unsigned least, rdmalib::Deadline wait_until,
                   StartupTimes& times);

  /// One for the same seats and cores as an executor that has ended. Throws Error.
  std::shared_ptr<Executor> replace(Executor& ended);

  [[nodiscard]] const std::string& library_name() const { return library_->name; }

 private:
  Executors start_on(const std::shared_ptr<Share>& share, std::span<Worker* const> seats);
  Executors start_all(const Shares& shares, Executors executors, std::span<Worker* const> seats,
                      StartupTimes& times, std::string& at_node);
  std::shared_ptr<Executor> bring_up(std::shared_ptr<Executor> executor, StartupTimes& times);

  std::shared_ptr<const LeaseContext> context_;
  Source& source_;
  std::stop_token stop_;
  std::shared_ptr<const LibraryFile> library_;
  wire::Id lease_;
};

}  // namespace rfaas::detail
