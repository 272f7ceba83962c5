#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "rdmalib/memory/area.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rdmalib::test {

inline constexpr std::size_t kib = std::size_t{1} << 10;
inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;
inline constexpr Access read_only = Access::LocalRead | Access::RemoteRead;

/// Counts what is registered with it. It must outlive the areas that use it.
class CountingDomain : public Domain {
 public:
  std::unique_ptr<Region> register_memory(const Memory& memory) override;

  bool needs_file = false;
  std::size_t lockable = SIZE_MAX;
  std::atomic<std::size_t> requests{0};
  std::atomic<std::size_t> live_regions{0};
  std::atomic<std::size_t> live_bytes{0};
};

inline std::shared_ptr<Area> area_of(const void* start, std::size_t size = 1,
                                     Access access = Access::LocalRead) {
  return find_area({static_cast<const std::byte*>(start), size}, access);
}

/// Does what a call would with these bytes, and throws if they are in no area.
const Region* register_in(Domain& domain, const void* start, std::size_t size = 1);

/// How often this thread has called operator new.
std::size_t heap_allocations();

/// How many of the pages that the range touches are in memory.
std::size_t resident_pages(const void* start, std::size_t size);

/// The last bytes of the main thread's stack.
base::MutableBytes top_of_stack(std::size_t size);

/// Runs `body` in a forked child, and says whether it returned true.
bool succeeds_in_child(const std::function<bool()>& body);

/// Lowers a soft limit until it is destroyed.
class ScopedLimit {
 public:
  ScopedLimit(int resource, rlim_t value);
  ScopedLimit(const ScopedLimit&) = delete;
  ScopedLimit& operator=(const ScopedLimit&) = delete;
  ~ScopedLimit();

 private:
  int resource_;
  rlimit before_{};
};

template <class Exception, class Body>
testing::AssertionResult throws_saying(Body body, std::initializer_list<std::string_view> phrases) {
  try {
    static_cast<void>(body());
  } catch (const Exception& error) {
    const std::string message = error.what();
    for (const std::string_view phrase : phrases) {
      if (message.find(phrase) == std::string::npos) {
        return testing::AssertionFailure() << "'" << message << "' lacks '" << phrase << "'";
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace rdmalib::test
