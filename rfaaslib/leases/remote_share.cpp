#include "rfaaslib/leases/remote_share.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rfaas::detail {

RemoteShare::RemoteShare(std::shared_ptr<NodeConnection> node, const std::string& name,
                         const wire::Acquire& request, Transport transport,
                         const ClientOptions& client, const std::stop_token& stop)
    : node_(std::move(node)),
      description_(node_->describe(stop)),
      transport_(transport),
      own_settings_(client.transport_settings),
      source_address_(client.source_address),
      id_(request.share),
      drains_(node_->drains()),
      cores_(request.cores),
      min_cores_(request.min_cores),
      cores_per_worker_(request.cores_per_worker) {
  if (!name.empty()) description_.info.name = name;
  try {
    // The description is as old as the connection. A card that has gone since fails by itself.
    if (std::ranges::all_of(description_.info.cards, &rdmalib::Card::usable)) {
      choose_routes_by(description_.info.cards);
    } else {
      choose_routes_again(stop);
    }
    acquired_ = node_->session().ask(request);
  } catch (const Error&) {
    begin_release({});  // A resource manager may have reserved it.
    throw;
  }
}

void RemoteShare::confirm(const std::stop_token& stop) {
  try {
    const wire::Acquired acquired = acquired_->get(stop);  // NOLINT(*-unchecked-optional-access)
    if (acquired.cores == 0 || acquired.cores > cores_ || acquired.cores < min_cores_ ||
        acquired.cores % cores_per_worker_ != 0) {
      throw Error(ErrorCode::ProtocolError, "the node gave another number of cores than was asked");
    }
    cores_ = acquired.cores;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::NoCapacity) {
      acquired_.reset();
    } else {
      begin_release({});
    }
    throw;
  }
}

RemoteShare::~RemoteShare() {
  try {
    if (acquired_) begin_release({});
  } catch (const std::exception&) {
    // The node takes the share back when the connection ends.
  }
}

rdmalib::Settings RemoteShare::settings() const {
  return rdmalib::agree_settings(own_settings_, description_.info.settings, own_settings_);
}

void RemoteShare::choose_routes_by(const rdmalib::Cards& node_cards) {
  routes_ = choose_routes(transport_, node_cards, description_.same_host,
                          [this] { return rdmalib::local_cards(settings(), source_address_); });
}

void RemoteShare::choose_routes_again(const std::stop_token& stop) {
  choose_routes_by(description_.info.cards.empty()
                       ? rdmalib::Cards{}
                       : node_->session().ask(wire::DescribeNode{}).get(stop).cards);
}

bool RemoteShare::take_next_route(const Error& failure, std::size_t failed_card) {
  // Cards that look alike may be on separate networks, as for computing and for storage.
  if (Route& route = routes_.front(); route.cards.size() > 1 && failed_card < route.cards.size()) {
    const auto pair = route.cards.begin() + static_cast<std::ptrdiff_t>(failed_card);
    route.reason = fmt::format("{} failed: {}", pair->node.name(), failure.what());
    route.is_slow = true;
    route.cards.erase(pair);
    return true;
  }
  if (routes_.size() == 1) return false;
  const Route failed = std::move(routes_.front());
  routes_.erase(routes_.begin());
  const std::string way =
      failed.name() == route().name() ? "connecting by IP address" : failed.name();
  routes_.front().reason =
      failed.is_slow ? failed.reason : fmt::format("{} failed: {}", way, failure.what());
  routes_.front().is_slow = true;
  return true;
}

Upload& RemoteShare::upload(const std::shared_ptr<const Application>& application,
                            bool shows_progress) {
  return upload_ ? *upload_ : upload_.emplace(*node_, id_, application, shows_progress);
}

void RemoteShare::shrink(const wire::Id& executor, unsigned workers) {
  cores_ -= workers * cores_per_worker_;
  if (cores_ == 0) return;  // It is about to be released.
  try {
    node_->session().ask(wire::ShrinkShare{id_, executor, workers}).get();
  } catch (const Error&) {
    // Only a node that is lost refuses, and the whole share has gone back with it.
  }
}

void RemoteShare::begin_release(std::chrono::milliseconds grace) {
  if (!released_) released_ = node_->session().ask(wire::Release{id_, grace}, grace);
}

wire::UsageFigures RemoteShare::release() {
  begin_release({});
  try {
    return released_->get().usage;  // NOLINT(bugprone-unchecked-optional-access): just set.
  } catch (const Error&) {
    return {};
  }
}

unsigned total_cores(const Shares& shares) {
  unsigned cores = 0;
  for (const auto& share : shares) cores += share->cores();
  return cores;
}

void release_all(Shares& shares, Usage& usage, std::chrono::milliseconds grace) {
  for (const auto& share : shares) share->begin_release(grace);
  for (const auto& share : shares) {
    const wire::UsageFigures used = share->release();
    usage.core_time += used.core_time;
    usage.cpu_time += used.cpu_time;
    usage.peak_memory_bytes += used.peak_memory_bytes;
    usage.calls += used.calls;
    usage.function_time += used.function_time;
    usage.hot_polling_time += used.hot_polling_time;
  }
  shares.clear();
}

}  // namespace rfaas::detail
