#include "tests/memory/support.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "base/os/mapping.hpp"

namespace {
thread_local std::size_t news = 0;
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++news;
  return std::malloc(std::max<std::size_t>(size, 1));
}

void* operator new(std::size_t size) {
  if (void* block = operator new(size, std::nothrow)) return block;
  throw std::bad_alloc();
}

// Out of line, or GCC takes the call to free for a mismatch.
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

namespace rdmalib::test {
namespace {

class CountedRegion : public Region {
 public:
  CountedRegion(const Memory& memory, CountingDomain& domain) : Region(memory), domain_(domain) {
    ++domain_.live_regions;
    domain_.live_bytes += memory.bytes.size();
  }

  ~CountedRegion() override {
    EXPECT_NO_THROW(resident_pages(memory().bytes.data(), 1)) << "a region outlived its memory";
    --domain_.live_regions;
    domain_.live_bytes -= memory().bytes.size();
  }

 private:
  CountingDomain& domain_;
};

}  // namespace

std::unique_ptr<Region> CountingDomain::register_memory(const Memory& memory) {
  ++requests;
  if (needs_file && memory.file < 0) return nullptr;
  if (!base::fits(live_bytes, memory.bytes.size(), lockable))
    throw OutOfMemory("too much is pinned");
  return std::make_unique<CountedRegion>(memory, *this);
}

const Region* register_in(Domain& domain, const void* start, std::size_t size) {
  const std::shared_ptr<Area> area = area_of(start, size);
  if (!area) throw std::logic_error("the bytes are in no area");
  return area->region_in(domain);
}

std::size_t heap_allocations() { return news; }

std::size_t resident_pages(const void* start, std::size_t size) {
  const std::size_t lead = base::address_of(start) % base::page_size();
  std::vector<unsigned char> pages(base::round_up(lead + size, base::page_size()) /
                                   base::page_size());
  if (::mincore(reinterpret_cast<void*>(base::address_of(start) - lead), lead + size,
                pages.data()) != 0) {
    base::throw_errno("ask which pages are resident");
  }
  return static_cast<std::size_t>(std::ranges::count_if(pages, [](auto page) { return page & 1; }));
}

base::MutableBytes top_of_stack(std::size_t size) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("[stack]")) continue;
    const std::uintptr_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    return {reinterpret_cast<std::byte*>(end - size), size};
  }
  throw std::logic_error("the process has no stack");
}

bool succeeds_in_child(const std::function<bool()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child < 0) base::throw_errno("fork");
  if (child == 0) {
    ::alarm(60);
    ::_exit([&]() noexcept { return body(); }() ? 0 : 1);
  }
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

ScopedLimit::ScopedLimit(int resource, rlim_t value) : resource_(resource) {
  if (::getrlimit(resource, &before_) != 0) base::throw_errno("read a limit");
  const rlimit lowered{.rlim_cur = std::min(value, before_.rlim_max), .rlim_max = before_.rlim_max};
  if (::setrlimit(resource, &lowered) != 0) base::throw_errno("set a limit");
}

ScopedLimit::~ScopedLimit() { ::setrlimit(resource_, &before_); }

}  // namespace rdmalib::test
