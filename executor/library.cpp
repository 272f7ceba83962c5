#include "executor/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <array>
#include <bit>
#include <cstring>
#include <list>
#include <map>
#include <string_view>
#include <utility>

#include "rfaas/error.hpp"

namespace rfaas::executor {
namespace {

constexpr std::string_view checked_prefix = "rfaas_export_";

void* open_library(const std::string& path, int binding) {
  if (void* handle = ::dlopen(path.c_str(), binding | RTLD_LOCAL)) return handle;
  std::string message = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  if (binding == RTLD_NOW && message.starts_with(path + ": ")) message.erase(0, path.size() + 2);
  throw Error(ErrorCode::LibraryNotLoadable, message);
}

/// Before it searches, the loader looks for a name among those of the objects that it has. That is
/// the only way around an RPATH, or a dependency that is needed by its full path.
class Renamed {
 public:
  explicit Renamed(Library::Alias& alias) {
    ::dlinfo(open_library(alias.path, RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&object_));
    name_ = std::exchange(object_->l_name, alias.name.data());
  }
  Renamed(const Renamed&) = delete;
  Renamed& operator=(const Renamed&) = delete;
  ~Renamed() { object_->l_name = name_; }

 private:
  link_map* object_ = nullptr;
  char* name_;
};

const rfaas_function* checked_function(void* exporter, const std::string& name) {
  const rfaas_function* function = reinterpret_cast<const rfaas_function* (*)()>(exporter)();
  const auto refuse = [&](const std::string& reason) {
    throw Error(ErrorCode::LibraryNotLoadable, fmt::format("its function {} {}", name, reason));
  };
  if (function == nullptr) refuse("has no description");
  if (function->version == 0 || function->version > RFAAS_FUNCTION_VERSION) {
    refuse(fmt::format("uses version {} of <rfaas/function.h>, and this node knows up to {}",
                       function->version, RFAAS_FUNCTION_VERSION));
  }
  if (!std::has_single_bit(function->alignment) || function->alignment > 4096) {
    refuse(fmt::format("asks for an alignment of {}, not a power of two up to 4096",
                       function->alignment));
  }
  if (function->run == nullptr ||
      (function->state != nullptr && function->state->create == nullptr)) {
    refuse("has a null callback");
  }
  return function;
}

}  // namespace

void Library::rehearse() {
  std::array<std::byte, std::size_t{32} << 10> stack;  // NOLINT(*-member-init)
  ::explicit_bzero(stack.data(), stack.size());
  try {
    open_library("/dev/null", RTLD_NOW);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an empty file never loads.
  }
}

Library::Library(const std::string& path, std::span<const std::string> symbols,
                 std::vector<Alias> aliases) {
  std::list<Renamed> renamed;
  for (Alias& alias : aliases) renamed.emplace_front(alias);
  // Binding at once turns a missing symbol into an error now, and not a crash in some later call.
  void* handle = open_library(path, RTLD_NOW);
  while (!renamed.empty()) renamed.pop_front();

  std::map<std::string, Entry> found;
  for (const std::string& symbol : symbols) {
    void* address = ::dlsym(handle, symbol.c_str());
    if (address == nullptr) continue;
    if (symbol.starts_with(checked_prefix)) {
      // It replaces a plain symbol of the same name, which is its body and not a classic function.
      const std::string name = symbol.substr(checked_prefix.size());
      found[name] = {.checked = checked_function(address, name)};
    } else {
      found.try_emplace(symbol, Entry{.classic = reinterpret_cast<ClassicFunction>(address)});
    }
  }
  for (const auto& [name, entry] : found) {
    names_.push_back(name);
    entries_.push_back(entry);
  }
}

}  // namespace rfaas::executor
