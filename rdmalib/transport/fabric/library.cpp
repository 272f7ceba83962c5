#include "rdmalib/transport/fabric/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/os/installation.hpp"
#include "base/text.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib::fabric {
namespace {

[[noreturn]] void throw_not_loaded(std::string_view reason) {
  throw TransportError(TransportError::Cause::Unavailable,
                       "cannot load libfabric: " + base::printable(reason));
}

const EntryPoints& load_module() {
  const std::string file = base::installation_root() / "libexec/rfaas/fabric.so";
  const SignalGuard signals;
  void* module = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    throw_not_loaded(
        fmt::format("{} (install libfabric, or name its folder in LD_LIBRARY_PATH)", ::dlerror()));
  }
  const auto* found = static_cast<const EntryPoints*>(::dlsym(module, entry_points_symbol));
  if (found == nullptr || std::string_view(found->release) != RFAAS_VERSION) {
    throw_not_loaded(file + " comes from another release of rFaaS");
  }
  return *found;
}

/// Another thread of the program may have set a handler too, and that one must stay.
bool set_by_provider(const struct sigaction& action) {
  Dl_info place{};
  if (::dladdr(reinterpret_cast<void*>(action.sa_handler), &place) == 0) return false;
  const std::string name = std::filesystem::path(place.dli_fname).filename();
  constexpr std::array starts{"libfabric.", "libinfinipath.", "libpsm"};
  return name.ends_with("-fi.so") ||
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

const EntryPoints& libfabric() {
  static const EntryPoints& loaded = load_module();
  return loaded;
}

std::string error_text(std::ptrdiff_t code) {
  return libfabric().strerror(static_cast<int>(std::abs(code)));
}

void require(std::ptrdiff_t result, std::string_view action) {
  if (result == 0) return;
  const std::string message = fmt::format("cannot {}: {}", action, error_text(result));
  if (result == -FI_ENOMEM) {
    rlimit limit{};
    if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
      throw OutOfMemory(message);
    }
    throw OutOfMemory(fmt::format("{}; the locked-memory limit is {} (raise it with ulimit -l)",
                                  message, base::format_size(limit.rlim_cur)));
  }
  throw TransportError(TransportError::Cause::Unavailable, message);
}

SignalGuard::SignalGuard() {
  for (std::size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], nullptr, &actions_[i]);
}

SignalGuard::~SignalGuard() {
  for (std::size_t i = 0; i < signals.size(); ++i) {
    struct sigaction now{};
    ::sigaction(signals[i], nullptr, &now);
    if (now.sa_handler != actions_[i].sa_handler && set_by_provider(now)) {
      ::sigaction(signals[i], &actions_[i], nullptr);
    }
  }
}

}  // namespace rdmalib::fabric
