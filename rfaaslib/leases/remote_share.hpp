#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "rfaaslib/leases/route.hpp"
#include "rfaaslib/leases/upload.hpp"

namespace rfaas::detail {

/// The cores that a lease holds on one node. Only `usable` and the constant members are
/// thread-safe. Destroying it gives them back without waiting.
class RemoteShare {
 public:
  /// Asks for it. A database or a resource manager may know the node by a `name` other than its
  /// own. Throws Error.
  RemoteShare(std::shared_ptr<NodeConnection> node, const std::string& name,
              const wire::Acquire& request, Transport transport, const ClientOptions& client,
              const std::stop_token& stop);
  RemoteShare(const RemoteShare&) = delete;
  RemoteShare& operator=(const RemoteShare&) = delete;
  ~RemoteShare();

  /// Waits for the node's answer. Until then, `cores` is what was asked for. Throws Error.
  void confirm(const std::stop_token& stop);

  [[nodiscard]] NodeConnection& node() const { return *node_; }
  [[nodiscard]] const wire::Id& id() const { return id_; }
  [[nodiscard]] const std::string& node_name() const { return description_.info.name; }
  [[nodiscard]] const std::string& node_address() const { return description_.address; }
  [[nodiscard]] bool is_on_this_host() const { return description_.same_host; }
  [[nodiscard]] unsigned cores() const { return cores_; }
  [[nodiscard]] unsigned workers() const { return cores_ / cores_per_worker_; }

  /// False once its node is lost or draining.
  [[nodiscard]] bool usable() const { return !node_->closed() && node_->drains() == drains_; }

  [[nodiscard]] const Route& route() const { return routes_.front(); }

  /// Gives up on the present route, or only on its cards at that place if it has others. False if
  /// there is no other way.
  bool take_next_route(const Error& failure, std::size_t failed_card);

  /// Starts from the best route again, by the cards as they are now. Throws Error.
  void choose_routes_again(const std::stop_token& stop);

  /// This end's transport settings, with those that the node has a say in.
  [[nodiscard]] rdmalib::Settings settings() const;

  /// That of the application's files, which the first call begins.
  Upload& upload(const std::shared_ptr<const Application>& application, bool shows_progress);
  [[nodiscard]] const wire::Application& application() const {
    return upload_.value().description();
  }

  /// Gives back the cores of workers that have been closed. They belonged to `executor`.
  void shrink(const wire::Id& executor, unsigned workers);

  /// Executors get `grace` to end by themselves.
  void begin_release(std::chrono::milliseconds grace);

  /// Waits until the cores are free. There are no figures from a node that is lost.
  wire::UsageFigures release();

 private:
  void choose_routes_by(const rdmalib::Cards& node_cards);

  std::shared_ptr<NodeConnection> node_;
  NodeConnection::Description description_;
  Transport transport_;
  rdmalib::Settings own_settings_;
  std::string source_address_;
  std::vector<Route> routes_;
  wire::Id id_;
  unsigned drains_;
  unsigned cores_;
  unsigned min_cores_;
  unsigned cores_per_worker_;
  std::optional<PendingReply<wire::Acquired>> acquired_;  // Empty if the node had no room.
  std::optional<Upload> upload_;
  std::optional<PendingReply<wire::Released>> released_;
};

using Shares = std::vector<std::shared_ptr<RemoteShare>>;

unsigned total_cores(const Shares& shares);

/// Releases them side by side, adds what they used to `usage`, and empties the list.
void release_all(Shares& shares, Usage& usage, std::chrono::milliseconds grace = {});

}  // namespace rfaas::detail
