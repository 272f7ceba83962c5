#include "benchmarks/memory/sections.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <future>
#include <random>
#include <stdexcept>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "rdmalib/buffer.hpp"
#include "rdmalib/memory/area.hpp"
#include "rdmalib/pin.hpp"
#include "rdmalib/transport/transport.hpp"

namespace rfaas::bench {
namespace {

using namespace std::chrono_literals;
using base::Clock;
using rdmalib::MemoryPool;
using rdmalib::Placement;
using reports::Cell;
using reports::Table;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = kib * kib;

/// Makes the compiler believe that the memory is used.
void keep(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The mean time of `step`, over a batch long enough to hide the clock. Shorter ones warm it up.
template <class Step>
double nanoseconds_each(Step step) {
  constexpr double long_enough = 10e6;
  step();
  for (std::size_t count = 1;; count *= 2) {
    const auto start = Clock::now();
    for (std::size_t i = 0; i < count; ++i) step();
    const double time = nanoseconds_since(start);
    if (time >= long_enough) return time / static_cast<double>(count);
  }
}

template <class First, class Second>
std::pair<double, double> side_by_side(unsigned repetitions, First first, Second second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (unsigned i = 0; i < repetitions; ++i) {
    firsts.push_back(nanoseconds_each(first));
    seconds.push_back(nanoseconds_each(second));
  }
  return {median(firsts), median(seconds)};
}

Cell size_cell(std::size_t size) { return Cell(size).shown_as(base::format_size(size)); }

/// Keeps `count` blocks of mixed sizes live in a pool and in the heap, with a hole beside each.
class Fragmentation {
 public:
  Fragmentation(const MemoryPool& pool, std::size_t count) {
    for (std::size_t i = 0; i < 2 * count; ++i) {
      const std::size_t size = 1 + i * 37 % 1000;
      in_pool_.emplace_back(pool, size);
      in_heap_.emplace_back(size);
    }
    for (std::size_t i = 0; i < 2 * count; i += 2) {
      in_pool_[i] = {};
      in_heap_[i] = std::vector<char>();
    }
    // More than any hole holds, which makes the pool merge what was freed into its trees.
    const rdmalib::Buffer<char> large(pool, pool.statistics().segment_bytes);
  }

 private:
  std::vector<rdmalib::Buffer<char>> in_pool_;
  std::vector<std::vector<char>> in_heap_;
};

std::unique_ptr<rdmalib::Connection> connect_to_self(const std::string& address) {
  rdmalib::Token token{};
  base::fill_random(token);
  const base::Deadline deadline = base::after(30s);
  const auto listener = rdmalib::listen(rdmalib::TransportKind::Verbs, address);
  auto accepted = std::async(std::launch::async, [&] { return listener->accept(token, deadline); });
  auto connection = rdmalib::connect(listener->endpoint(), token, deadline);
  accepted.get();
  return connection;
}

template <class Pointer>
void require(const Pointer& result, const char* what) {
  if (!result) throw std::runtime_error(std::string("cannot ") + what);
}

struct PlacementCase {
  const char* name;
  Placement placement = Placement::Leave;
  bool cleared = false;
};

struct PlacementTimes {
  std::vector<double> made;
  std::vector<double> written;
};

void time_placement(const PlacementCase& way, std::size_t size, PlacementTimes& times) {
  const auto start = Clock::now();
  const MemoryPool pool({.initial_size = size, .placement = way.placement});
  void* all = pool.allocate(size);
  if (way.cleared) std::memset(all, 0, size);
  keep(all);
  times.made.push_back(nanoseconds_since(start));
  std::memset(all, 1, size);
  keep(all);
  times.written.push_back(nanoseconds_since(start));
}

}  // namespace

Table measure_allocation(unsigned repetitions) {
  Table table({"size", "live_blocks", "pool_ns", "malloc_ns", "pool_over_malloc"});
  for (const std::size_t live : {0U, 1000U, 100'000U}) {
    const MemoryPool pool;
    const Fragmentation fragmentation(pool, live);
    for (const std::size_t size : {std::size_t{64}, 4 * kib, 64 * kib}) {
      const auto from_pool = [&pool, size] {
        void* block = pool.allocate(size);
        keep(block);
        pool.deallocate(block, size);
      };
      const auto from_heap = [size] {
        void* block = std::malloc(size);
        keep(block);
        std::free(block);
      };
      const auto [pooled, heap] = side_by_side(repetitions, from_pool, from_heap);
      table.add({size_cell(size), live, {pooled, 1}, {heap, 1}, {pooled / heap, 2}});
    }
  }
  return table;
}

Table measure_registration(unsigned repetitions, const std::string& address) {
  Table table({"size", "pool_ns", "register_ns", "register_over_pool"});
  const auto connection = connect_to_self(address);
  rdmalib::Domain& domain = connection->domain();
  const MemoryPool pool({.initial_size = mib});
  for (const std::size_t size : {std::size_t{64}, 4 * kib, mib}) {
    const auto from_pool = [&] {
      auto* block = static_cast<std::byte*>(pool.allocate(size));
      require(rdmalib::find_area({block, size}, pool.access())->region_in(domain), "register");
      pool.deallocate(block, size);
    };
    std::vector<std::byte> own(size);
    const auto by_itself = [&] { require(domain.register_memory({.bytes = own}), "register"); };
    const auto [pooled, registered] = side_by_side(repetitions, from_pool, by_itself);
    table.add({size_cell(size), {pooled, 1}, {registered, 1}, {registered / pooled, 1}});
  }
  return table;
}

Table measure_placement(unsigned repetitions, std::size_t largest) {
  const std::array<PlacementCase, 4> ways{{{.name = "leave"},
                                           {.name = "memset", .cleared = true},
                                           {.name = "touch", .placement = Placement::Touch},
                                           {.name = "bind", .placement = Placement::Bind}}};
  std::vector<Table::Column> columns{"size"};
  for (const char* ending : {"_ms", "_written_ms"}) {
    for (const PlacementCase& way : ways) columns.emplace_back(std::string(way.name) + ending);
  }
  Table table(columns);
  const MemoryPool loads_the_topology({.placement = Placement::Bind});
  for (std::size_t size = mib; size <= largest; size *= 4) {
    std::array<PlacementTimes, ways.size()> times;
    for (std::size_t i = 0; i < repetitions * ways.size(); ++i) {
      time_placement(ways.at(i % ways.size()), size, times.at(i % ways.size()));
    }
    std::vector<Cell> row{size_cell(size)};
    for (const PlacementTimes& way : times) row.emplace_back(median(way.made) / 1e6, 3);
    for (const PlacementTimes& way : times) row.emplace_back(median(way.written) / 1e6, 3);
    table.add(row);
  }
  return table;
}

Table measure_pins(unsigned repetitions) {
  constexpr std::size_t most = 100'000;
  Table table({"pins", "found_ns", "not_found_ns"});
  const std::vector<std::byte> memory(2 * most);
  const auto range = [&](std::size_t start, std::size_t size) {
    return base::Bytes(memory).subspan(start, size);
  };
  std::vector<rdmalib::Pin> pins;
  std::minstd_rand random(1);
  for (std::size_t count = 10; count <= most; count *= 10) {
    while (pins.size() < count) pins.emplace_back(range(pins.size(), most));
    const auto look_up = [&](std::size_t size) {
      return rdmalib::find_area(range(random() % count, size), rdmalib::Access::LocalRead);
    };
    const auto [found, missed] = side_by_side(
        repetitions, [&] { require(look_up(most), "find a pin"); },
        [&] { require(!look_up(most + 1), "tell a pin from a longer range"); });
    table.add({count, {found, 1}, {missed, 1}});
  }
  return table;
}

}  // namespace rfaas::bench
