// Preloaded into the suites that start hundreds of executors. It cuts short the two things that
// make Debian's libfabric slow to start, both of which serve hardware that the tests do not have.

#include <dlfcn.h>
#include <sys/time.h>

#include <cstdio>
#include <cstring>
#include <utility>

namespace {

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

bool in_psm(const void* code) {
  Dl_info place{};
  return ::dladdr(code, &place) != 0 &&
         (std::strstr(place.dli_fname, "/libinfinipath.") != nullptr ||
          std::strstr(place.dli_fname, "/libpsm2.") != nullptr);
}

}  // namespace

// NOLINTBEGIN: the names and signatures are the C library's own.
extern "C" {

/// The verbs provider reads every symbol of the kernel, twice, to look for GPU support.
FILE* fopen(const char* path, const char* mode) {
  return next<decltype(fopen)>("fopen")(
      std::strcmp(path, "/proc/kallsyms") == 0 ? "/dev/null" : path, mode);
}

/// Each of the two PSM libraries times the CPU's clock for 100 ms. For them, time flies.
int gettimeofday(timeval* now, void* zone) noexcept {
  static auto* const real = next<int(timeval*, void*)>("gettimeofday");
  const int result = real(now, zone);
  if (in_psm(__builtin_return_address(0))) {
    static time_t skipped = 0;
    now->tv_sec += ++skipped;
  }
  return result;
}

/// They would then remark on what they have measured.
void* dlopen(const char* file, int flags) noexcept {
  auto* const real = next<void*(const char*, int)>("dlopen");
  if (file == nullptr || std::strstr(file, "fabric.so") == nullptr) return real(file, flags);
  static FILE* const nowhere = std::fopen("/dev/null", "we");
  FILE* const usual = std::exchange(stderr, nowhere);
  void* module = real(file, flags);
  stderr = usual;
  return module;
}
}
// NOLINTEND
