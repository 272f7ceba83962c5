#include "cli/doctor/measure.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/os/descriptor.hpp"
#include "base/os/installation.hpp"
#include "base/os/locks.hpp"
#include "cli/doctor/nodes.hpp"
#include "cli/doctor/ratings.hpp"
#include "common/reports/table.hpp"
#include "common/settings/json.hpp"
#include "rfaas/rfaas.hpp"

namespace rfaas::cli::checks {
namespace {

using namespace std::chrono_literals;
using base::Clock;
using reports::Cell;

constexpr auto time_for_each_figure = 200ms;
constexpr std::size_t least_calls = 8;

/// Small enough to be pinned under the usual locked-memory limit.
constexpr std::size_t bulk_size = std::size_t{1} << 20;
constexpr std::size_t bulk_in_flight = 4;

void check_result(bool right) {
  if (!right) throw Error(ErrorCode::ProtocolError, "a call gave a wrong result");
}

/// The median of blocking calls with 8 bytes each way.
double round_trip_us(const Lease& lease, const CallOptions& options) {
  const Function mirror = lease.function("mirror");
  const std::string in = "abcdefgh";
  std::string out = in;
  std::vector<Clock::duration> times;
  const Clock::time_point start = Clock::now();
  for (auto last = start; times.size() < least_calls || last - start < time_for_each_figure;) {
    mirror.execute(in, out, options);
    const Clock::time_point now = Clock::now();
    times.push_back(now - std::exchange(last, now));
  }
  check_result(out == "hgfedcba");
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return std::chrono::duration<double, std::micro>(*middle).count();
}

/// Of inputs on their way to the node. The first few are not timed, since they make its buffers.
double bandwidth_gbit(const Lease& lease, std::span<const char> in, const CallOptions& options) {
  const Function size_of = lease.function("size_of");
  std::array<std::uint64_t, bulk_in_flight> sizes{};
  const auto round = [&] {
    std::vector<Future> calls;
    for (std::uint64_t& size : sizes)
      calls.push_back(size_of.async(in, std::span(&size, 1), options));
    for (Future& call : calls) call.get();
  };
  round();
  std::size_t calls = 0;
  const Clock::time_point start = Clock::now();
  for (; calls < least_calls || Clock::now() - start < time_for_each_figure; calls += sizes.size())
    round();
  const std::chrono::duration<double, std::nano> time = Clock::now() - start;
  check_result(std::ranges::count(sizes, in.size()) == std::ssize(sizes));
  return 8.0 * static_cast<double>(calls * in.size()) / time.count();
}

/// A client of that node alone.
Client client_of(const SurveyedNode& node, const ClientOptions& options) {
  const auto file = base::own(::memfd_create("rfaas", MFD_CLOEXEC), "make a file in memory");
  const std::string text = fmt::format(
      R"({{"executors": [{{"node": {}, "address": {}, "port": {}, "cores": 1, "memory": 1}}]}})",
      settings::json_string(node.name), settings::json_string(node.address.host),
      node.address.port);
  base::write_all(file.get(), std::as_bytes(std::span(text)), "write a file in memory");
  return Client::from_database(fmt::format("/proc/self/fd/{}", file.get()), options);
}

NodeSpeed measure(ClientFlags flags, const SurveyedNode& node, const rdmalib::Cards& own_cards) {
  if (node.failure) return {.node = node.name, .problem = node.failure->what()};
  const LogRecorder log(flags.options);
  try {
    const Client client = flags.is_local() ? flags.connect() : client_of(node, flags.options);
    Lease lease = client.lease({.library = base::installation_root() / "libexec/rfaas/probe.so",
                                .transport = flags.transport});
    const CallOptions options{.timeout = flags.options.peer_timeout};
    NodeSpeed speed{.node = lease.node(), .transport = std::string(to_string(lease.transport()))};
    speed.round_trip_us = round_trip_us(lease, options);
    // On shm, memory of the pool would not move at all.
    const std::vector<char> plain(bulk_size, 'x');
    const std::vector<char, RdmaAllocator<char>> pooled(bulk_size, 'x',
                                                        RdmaAllocator<char>(client.pool()));
    speed.bandwidth_gbit = bandwidth_gbit(
        lease, lease.transport() == Transport::Shm ? std::span(plain) : std::span(pooled), options);
    lease.release();

    const LogRecorder::Route route = log.last_route();
    if (route.is_slow) speed.problem = route.text;
    for (const auto& pairs : rdmalib::match_cards(node.cards, own_cards)) {
      for (const rdmalib::CardPair& pair : pairs) {
        if (speed.card || route.text.find(to_string(pair.node)) >= route.text.find(", since "))
          continue;
        speed.card = pair.node;
        speed.link_rate = pair.rate();
      }
    }
    return speed;
  } catch (const Error& error) {
    return {.node = node.name, .problem = error.what()};
  }
}

std::string report(std::span<const NodeSpeed> speeds, bool as_json) {
  reports::Table table({"node",
                        "transport",
                        "card",
                        {"link_gbit_per_s", "LINK Gb/s"},
                        {"round_trip_us", "ROUND TRIP µs"},
                        {"bandwidth_gbit_per_s", "BANDWIDTH Gb/s"},
                        "status",
                        "problem"});
  for (const NodeSpeed& speed : speeds) {
    const bool called = !speed.transport.empty();
    const auto if_known = [](bool known, const Cell& cell) { return known ? cell : Cell(); };
    const char* status = speed.problem.empty() ? "ok" : "slow";
    table.add(
        {speed.node, if_known(called, speed.transport),
         speed.card ? Cell(fmt::format("{}:{}", speed.card->device, speed.card->port)) : Cell(),
         if_known(speed.link_rate != 0, {speed.link_rate / 1e3, 1}),
         if_known(called, {speed.round_trip_us, 2}), if_known(called, {speed.bandwidth_gbit, 2}),
         called ? status : "failed", if_known(!speed.problem.empty(), speed.problem)});
  }
  return as_json ? fmt::format("{{\"nodes\": {}}}\n", table.json()) : table.text();
}

}  // namespace

struct LogRecorder::State {
  base::Mutex mutex;
  Route route RFAAS_GUARDED_BY(mutex);
};

LogRecorder::LogRecorder(ClientOptions& options) : state_(std::make_shared<State>()) {
  options.log = [state = state_, next = options.log](LogLevel level, std::string_view line) {
    if (next) next(level, line);
    const std::size_t at = line.find(": using ");
    if (level == LogLevel::FunctionOutput || at == std::string_view::npos) return;
    const base::Lock lock(state->mutex);
    state->route = {std::string(line.substr(at + 2)), level == LogLevel::Warning};
  };
}

LogRecorder::Route LogRecorder::last_route() const {
  const base::Lock lock(state_->mutex);
  return state_->route;
}

// One node at a time, since they all share this machine's link.
int measure_nodes(const ClientFlags& flags, bool as_json) {
  const rdmalib::Cards own_cards = rdmalib::local_cards(flags.options.transport_settings);
  Survey survey{.findings = {},
                .nodes = {{.name = "this machine", .address = {}, .cards = own_cards}}};
  if (!flags.is_local()) {
    survey = survey_nodes(
        flags, control::read_key_file(control::key_file_path(flags.options.key_file)), false);
  }
  if (survey.nodes.empty()) throw std::runtime_error(survey.findings.at(0).detail);

  std::vector<NodeSpeed> speeds;
  speeds.reserve(survey.nodes.size());
  for (const SurveyedNode& node : survey.nodes) speeds.push_back(measure(flags, node, own_cards));
  point_out_slow_nodes(speeds);
  program::print(report(speeds, as_json));
  return std::ranges::count(speeds, "", &NodeSpeed::transport) == 0 ? 0 : 1;
}

}  // namespace rfaas::cli::checks
