#pragma once

#include <deque>

#include "rfaaslib/application/application.hpp"
#include "rfaaslib/leases/node_connection.hpp"

namespace rfaas::detail {

/// Gets an application's files to one share, sending only the bytes that its node lacks. Failures
/// throw Error.
class Upload {
 public:
  Upload(NodeConnection& node, const wire::Id& share,
         std::shared_ptr<const Application> application, bool shows_progress);

  /// Whether all that is to be sent fits into the request that lists it.
  [[nodiscard]] bool is_small() const;

  /// The last bytes may still be under way, but they arrive before any later request.
  void send(const std::stop_token& stop);

  /// Waits for those. Throws if the node could not keep them.
  void confirm(const std::stop_token& stop);

  /// Has the next `send` include what an executor has found missing.
  void add(const wire::Obstacle& obstacle);

  /// With the dependencies that have been added.
  [[nodiscard]] const wire::Application& description() const { return description_; }

 private:
  void add_dependency(std::size_t place);
  void send_bytes(std::span<const ShippedFile* const> files, const std::stop_token& stop);

  NodeConnection& node_;
  wire::Id share_;
  std::shared_ptr<const Application> application_;
  bool shows_progress_;
  wire::Application description_;
  std::deque<ShippedFile> dependencies_;
  std::vector<const ShippedFile*> unlisted_;
  std::optional<PendingReply<wire::MissingFiles>> list_under_way_;
  std::deque<PendingReply<wire::Done>> pieces_under_way_;
};

}  // namespace rfaas::detail
