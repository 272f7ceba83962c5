#include "tests/end_to_end/counting.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>

#include <rfaas/function.hpp>

namespace {

__attribute__((tls_model("initial-exec"))) thread_local rfaas::test::Counts tally;

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

std::size_t counts(std::span<const char> /*in*/, std::span<rfaas::test::Counts> out) {
  out[0] = rfaas::test::counts_of_this_thread();
  return 1;
}

std::size_t echo(std::span<const char> in, std::span<char> out) {
  if (in.size() <= out.size()) std::copy(in.begin(), in.end(), out.begin());
  return in.size();
}

std::size_t allocate(std::span<const char> /*in*/, std::span<char> /*out*/) {
  char* volatile block = new char;
  delete block;
  return 0;
}

}  // namespace

RFAAS_EXPORT(counts);
RFAAS_EXPORT(echo);
RFAAS_EXPORT(allocate);

rfaas::test::Counts rfaas::test::counts_of_this_thread() { return tally; }

// NOLINTBEGIN: the names and signatures are the libraries' own.
extern "C" {

void* ibv_reg_mr(void* domain, void* start, std::size_t size, int access) {
  ++tally.registrations;
  return next<decltype(ibv_reg_mr)>("ibv_reg_mr")(domain, start, size, access);
}

void* ibv_reg_mr_iova2(void* domain, void* start, std::size_t size, std::uint64_t at,
                       unsigned access) {
  ++tally.registrations;
  return next<decltype(ibv_reg_mr_iova2)>("ibv_reg_mr_iova2")(domain, start, size, at, access);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, std::size_t),
                                              void (*)(const volatile void*));

__attribute__((constructor)) static void install_hooks() {
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, std::size_t) { ++tally.allocations; }, [](const volatile void*) {});
}

#else

void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) noexcept { return ++tally.allocations, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return ++tally.allocations, __libc_calloc(count, size);
}
void* realloc(void* block, std::size_t size) noexcept {
  return ++tally.allocations, __libc_realloc(block, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return ++tally.allocations, __libc_memalign(alignment, size);
}

#endif
}
// NOLINTEND
