#include "rfaas/lease.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "common/settings/spelling.hpp"
#include "rfaaslib/calls/call_errors.hpp"
#include "rfaaslib/graph/graph.hpp"
#include "rfaaslib/graph/ref_access.hpp"
#include "rfaaslib/leases/lease_state.hpp"

namespace rfaas {
namespace {

detail::WorkerRoute route_of(const detail::LeaseState& lease, unsigned index) {
  return lease.engine()->update([&](detail::Dispatcher& dispatcher) {
    const unsigned size = dispatcher.scheduler().size();
    if (index >= size) detail::throw_no_such_worker(index, size);
    return dispatcher.worker(index).route;
  });
}

}  // namespace

Lease::Lease(std::shared_ptr<detail::LeaseState> state) : state_(std::move(state)) {}
Lease::Lease(Lease&& other) noexcept = default;
Lease& Lease::operator=(Lease&& other) noexcept = default;
Lease::~Lease() = default;

detail::LeaseState& Lease::state() const {
  if (!state_) throw Error(ErrorCode::InvalidArgument, "this Lease has been moved from");
  state_->engine()->check_process();
  return *state_;
}

detail::Graph& detail::RefAccess::graph_of(const Lease& lease) {
  return lease.state().engine()->graph();
}

Function Lease::function(std::string_view name) const& {
  const auto& engine = state().engine();
  auto& functions = engine->functions();
  const auto found =
      std::ranges::lower_bound(functions, name, std::less<>(), &detail::Callee::name);
  if (found != functions.end() && found->name == name) return {engine, &*found};

  const std::vector<std::string> names = function_names();
  std::string text =
      fmt::format("{} defines no function {}", state().library_name(), settings::shown(name));
  if (const auto near = settings::closest(name, names)) {
    text += fmt::format(" (did you mean {}?)", settings::shown(*near));
  }
  text += names.empty() ? ". It exports none: use extern \"C\" or RFAAS_EXPORT"
                        : ". It defines: " + base::printable(settings::listed(names));
  throw Error(ErrorCode::FunctionNotFound, text);
}

void Lease::on_worker_start(std::function<void(unsigned worker)> callback) {
  const std::shared_ptr<detail::Engine> engine = state().engine();
  if (callback) {
    // What it has submitted is part of its work.
    callback = [&graph = engine->graph(), restore = std::move(callback)](unsigned worker) {
      try {
        restore(worker);
      } catch (...) {
        graph.end_restoring();
        throw;
      }
      if (const auto failure = graph.end_restoring()) throw Error(*failure);
    };
  }
  engine->restorer().set_callback(engine, std::move(callback));
}

std::vector<std::string> Lease::function_names() const {
  std::vector<std::string> names;
  for (const detail::Callee& callee : state().engine()->functions()) names.push_back(callee.name);
  return names;
}

unsigned Lease::cores() const { return workers() * state().cores_per_worker(); }

unsigned Lease::workers() const { return state().engine()->size(); }

Transport Lease::transport(unsigned worker) const { return route_of(state(), worker).transport; }

std::string Lease::node(unsigned worker) const { return route_of(state(), worker).node; }

StartupTimes Lease::startup_times() const { return state().startup_times(); }

rdmalib::MemoryPool Lease::pool() const { return state().pool(); }

void Lease::resize(unsigned cores) {
  detail::with_typed_errors([&] { state().resize(cores); });
}

Usage Lease::release() { return state().release(); }

}  // namespace rfaas
