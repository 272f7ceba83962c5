#include "benchmarks/support/measure.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "benchmarks/support/library_copies.hpp"
#include "benchmarks/support/progress.hpp"

namespace rfaas::bench {
namespace {

using namespace std::chrono_literals;

/// Buffers, and the call that is using them. The call is declared last so that it ends first.
struct CallSlot {
  CheckedPayload payload;
  CallOptions options{};
  Clock::time_point start{};
  std::size_t result_size = 0;
  Future call{};

  void send(const Function& function) {
    call = function.async(payload.input(), payload.output(), options);
  }
  void receive() { result_size = std::exchange(call, {}).get(); }
};

using CallSlots = std::vector<CallSlot>;

CallSlots make_slots(const rdmalib::MemoryPool& pool, const Workload& workload, std::size_t count) {
  CallSlots slots;
  slots.reserve(count);
  while (slots.size() < count) {
    slots.push_back({CheckedPayload(pool, workload.shape()), workload.call});
  }
  return slots;
}

CallSlots slot_per_worker(const rdmalib::MemoryPool& pool, const Workload& workload) {
  CallSlots slots = make_slots(pool, workload, workload.lease.cores);
  for (unsigned worker = 0; worker < slots.size(); ++worker) slots[worker].options.worker = worker;
  return slots;
}

/// One untimed call on each slot, with every byte checked.
void verify(const Function& function, CallSlots& slots) {
  for (CallSlot& slot : slots) {
    slot.payload.wipe();
    slot.send(function);
    slot.receive();
    slot.payload.check_all(slot.result_size);
  }
}

double rate(std::size_t calls, Time time) {
  return static_cast<double>(calls) / std::chrono::duration<double>(time).count();
}

std::optional<std::int64_t> sleeps_so_far(const Lease& lease, const Workload& workload) {
  if (workload.shape().sample == Sample::Unknown) return std::nullopt;
  if (std::ranges::count(lease.function_names(), "worker_info") == 0) return std::nullopt;
  return worker_info(lease).sleeps;
}

/// Times `exchange`, which makes one call on each slot, and does all else between the timings.
template <class Exchange>
Measurement measure_rounds(const Lease& lease, const Workload& workload, Exchange exchange) {
  const Function function = lease.function(workload.function);
  CallSlots slots = slot_per_worker(lease.pool(), workload);
  verify(function, slots);

  const std::size_t rounds = workload.warmup_repetitions + workload.repetitions;
  Times times(workload.repetitions);
  Time quickest = 5ms;
  std::uint64_t calls = 0;
  ProgressBar progress("calls", rounds);
  const auto sleeps_before = sleeps_so_far(lease, workload);
  for (std::size_t round = 0; round < rounds; ++round) {
    for (CallSlot& slot : slots) slot.payload.stamp(++calls);
    // Where calls are slow, as under emulation, so is falling asleep.
    if (workload.warm()) idle_for(std::max(time_to_fall_asleep, 2 * quickest));

    const auto start = Clock::now();
    exchange(function, slots);
    const Time time = Clock::now() - start;

    for (const CallSlot& slot : slots) slot.payload.check_stamp(slot.result_size);
    quickest = std::min(quickest, time);
    if (round >= workload.warmup_repetitions) times[round - workload.warmup_repetitions] = time;
    progress.show(round + 1);
  }
  std::optional<double> sleeps_per_call;
  if (const auto sleeps = sleeps_so_far(lease, workload)) {
    sleeps_per_call = static_cast<double>(*sleeps - *sleeps_before) / static_cast<double>(rounds);
  }
  verify(function, slots);
  const double calls_per_second = rate(times.size() * slots.size(), sum(times));
  return {lease.transport(), std::move(times), calls_per_second, sleeps_per_call};
}

/// Makes calls number `first` up to `end`, keeping every slot busy, and returns how long that took.
/// Each call's own time goes to `times[number]`, unless that is null.
Time pipeline(const Function& function, CallSlots& slots, std::size_t first, std::size_t end,
              Time* times) {
  const auto start = Clock::now();
  auto slot = slots.begin();
  for (std::size_t number = first; number < end + slots.size(); ++number) {
    if (slot->call.valid()) {
      slot->receive();
      if (times != nullptr) times[number - slots.size()] = Clock::now() - slot->start;
      slot->payload.check_stamp(slot->result_size);
    }
    if (number < end) {
      slot->payload.stamp(number);
      if (times != nullptr) slot->start = Clock::now();
      slot->send(function);
    }
    if (++slot == slots.end()) slot = slots.begin();
  }
  return Clock::now() - start;
}

}  // namespace

WorkerInfo worker_info(const Lease& lease) {
  std::array<std::int64_t, 2> words{};
  lease.function("worker_info").execute(std::span<const std::byte>(), words, {.worker = 0});
  return {words[0], words[1]};
}

Measurement measure_calls(const Client& client, const Workload& workload) {
  return measure_calls(client.lease(workload.lease), workload);
}

Measurement measure_calls(const Lease& lease, const Workload& workload) {
  return measure_rounds(lease, workload, [&](const Function& function, CallSlots& slots) {
    CallSlot& slot = slots.front();
    slot.result_size = function.execute(slot.payload.input(), slot.payload.output(), workload.call);
  });
}

Measurement measure_parallel_calls(const Client& client, const Workload& workload) {
  const Lease lease = client.lease(workload.lease);
  return measure_rounds(lease, workload, [](const Function& function, CallSlots& slots) {
    for (CallSlot& slot : slots) slot.send(function);
    for (CallSlot& slot : slots) slot.receive();
  });
}

Measurement measure_pipelined_calls(const Client& client, const Workload& workload,
                                    std::size_t in_flight) {
  const Lease lease = client.lease(workload.lease);
  const Function function = lease.function(workload.function);
  CallSlots slots = make_slots(client.pool(), workload, in_flight);
  verify(function, slots);
  pipeline(function, slots, 0, workload.warmup_repetitions, nullptr);

  // The pipeline drains between batches, which is when the progress bar may draw.
  const std::size_t calls = workload.repetitions;
  const std::size_t batch = std::max(calls / 50, 100 * in_flight);
  Times times(calls);
  Time elapsed{};
  ProgressBar progress("calls", calls);
  for (std::size_t first = 0; first < calls; first += batch) {
    const std::size_t end = std::min(first + batch, calls);
    pipeline(function, slots, first, end, times.data());
    elapsed += pipeline(function, slots, calls + first, calls + end, nullptr);
    progress.show(end);
  }
  verify(function, slots);
  return {lease.transport(), std::move(times), rate(calls, elapsed)};
}

ColdMeasurement measure_cold_starts(const Client& client, const Workload& workload, Time pause,
                                    bool uncached) {
  ColdMeasurement measurement;
  LeaseOptions options = workload.lease;
  std::optional<LibraryCopies> copies;
  if (uncached) copies.emplace(options.library);
  CallSlots slots = slot_per_worker(client.pool(), workload);
  const std::size_t rounds = workload.warmup_repetitions + workload.repetitions;
  ProgressBar progress("leases", rounds);
  for (std::size_t round = 0; round < rounds; ++round) {
    for (CallSlot& slot : slots) slot.payload.wipe();
    if (copies) options.library = copies->next();
    progress.show(round);
    std::this_thread::sleep_for(pause);

    const auto start = Clock::now();
    const Lease lease = client.lease(options);
    const auto leased = Clock::now();
    const Function function = lease.function(workload.function);
    for (CallSlot& slot : slots) slot.send(function);
    slots.front().receive();
    const auto answered = Clock::now();

    for (CallSlot& slot : slots) {
      if (slot.call.valid()) slot.receive();
      slot.payload.check_all(slot.result_size);
    }
    if (round < workload.warmup_repetitions) continue;
    measurement.transport = lease.transport();
    measurement.times.push_back(answered - start);
    measurement.parts.push_back({lease.startup_times(), answered - leased});
  }
  measurement.calls_per_second = rate(workload.repetitions, sum(measurement.times));
  return measurement;
}

}  // namespace rfaas::bench
