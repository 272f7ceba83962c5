#include "rfaas/client.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "common/settings/address.hpp"
#include "rfaaslib/leases/lease_state.hpp"

namespace rfaas {
namespace {

using detail::ClientState;

ClientOptions checked(ClientOptions options) {
  if (options.peer_timeout < control::min_peer_timeout ||
      options.peer_timeout > control::max_peer_timeout) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("peer_timeout is from {} to {}, not {} ms",
                            base::format_duration(control::min_peer_timeout),
                            base::format_duration(control::max_peer_timeout),
                            options.peer_timeout.count()));
  }
  rdmalib::Settings& settings = options.transport_settings;
  if (!options.fabric_provider.empty()) settings["fabric_provider"] = options.fabric_provider;
  if (!options.fabric_domain.empty()) settings["fabric_domain"] = options.fabric_domain;
  settings = rdmalib::complete_settings(settings);
  options.log = nullptr;
  return options;
}

template <class MakeSource>
std::shared_ptr<ClientState> make_client(const ClientOptions& options, bool is_remote,
                                         MakeSource make_source) {
  return detail::with_typed_errors([&] {
    base::fit_thread_stacks();
    auto state = std::make_unique<ClientState>(options);
    if (is_remote) {
      state->user = base::user_name();
      state->host = base::host_name();
    }
    state->source = make_source(state->control, state->options);
    return detail::own_in_this_process(std::move(state));
  });
}

}  // namespace

ClientState::ClientState(const ClientOptions& given) : options(checked(given)), log(given.log) {}

Client::Client(std::shared_ptr<ClientState> state) : state_(std::move(state)) {}

Client Client::local(const ClientOptions& options) {
  return Client(make_client(options, false, detail::local_source));
}

Client Client::from_database(const std::filesystem::path& file, const ClientOptions& options) {
  return Client(make_client(options, true, [&](auto& thread, const auto& checked_options) {
    return detail::database_source(thread, file, checked_options);
  }));
}

Client Client::connect(std::string_view address, const ClientOptions& options) {
  return Client(make_client(options, true, [&](auto& thread, const auto& checked_options) {
    return detail::cluster_source(thread, address, checked_options);
  }));
}

Client Client::from_environment(const ClientOptions& options) {
  const auto cluster = settings::cluster_of_environment();
  return cluster ? connect(to_string(*cluster), options) : local(options);
}

const std::shared_ptr<ClientState>& Client::state() const {
  if (!state_) throw Error(ErrorCode::InvalidArgument, "this Client has been moved from");
  return state_;
}

Lease Client::lease(const LeaseOptions& options) const {
  if (state()->process.inherited()) detail::throw_inherited();
  return Lease(detail::with_typed_errors([&] {
    return detail::own_in_this_process(std::make_unique<detail::LeaseState>(state_, options));
  }));
}

rdmalib::MemoryPool Client::pool() const { return state()->pool; }

}  // namespace rfaas
