#include "executor/library.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <filesystem>
#include <map>
#include <string_view>

#include "base/os/descriptor.hpp"
#include "executor/stub_library.hpp"
#include "rfaas/error.hpp"

namespace rfaas::executor {
namespace {

constexpr std::string_view checked_prefix = "rfaas_export_";

void* open_library(const std::string& path, const std::string& on_behalf_of) {
  // Binding at once turns a missing symbol into an error now, and not a crash in some later call.
  if (void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  std::string message = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  if (message.starts_with(on_behalf_of + ": ")) message.erase(0, on_behalf_of.size() + 2);
  throw Error(ErrorCode::LibraryNotLoadable, message);
}

/// Before it searches, the loader looks for a name among the objects that it has. That is the way
/// around an RPATH, or a dependency that is needed by its full path. So one stub needs the library
/// and then each dependency by its path, and they bind to each other as they would by themselves.
/// Other stubs answer to the names that are no file's soname.
void* open_through_stubs(const std::string& path, std::span<const ChosenCopy> dependencies) {
  const auto remove = [](const std::vector<std::string>* names) {
    for (const std::string& name : *names) ::unlink(name.c_str());
  };
  std::vector<std::string> files;
  const std::unique_ptr<std::vector<std::string>, decltype(remove)> removed_at_end(&files);
  const auto write_stub = [&](const std::string& name, std::span<const std::string> needed) {
    std::string file = std::filesystem::temp_directory_path() / "rfaas-stub-XXXXXX";
    const auto descriptor = base::own(::mkostemp(file.data(), O_CLOEXEC), "create " + file);
    files.emplace_back(file);
    const std::string bytes = stub_library(name, needed);
    base::write_all(descriptor.get(), std::as_bytes(std::span(bytes)), "write " + file);
    return file;
  };
  std::vector<std::string> needed{path};
  for (const ChosenCopy& copy : dependencies) {
    needed.push_back(copy.path);
    if (copy.is_out_of_reach) needed.push_back(write_stub(copy.name, {&copy.path, 1}));
  }
  return open_library(write_stub("rfaas-application", needed), path);
}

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

void Library::warm_up() {
  std::array<std::byte, std::size_t{32} << 10> stack;  // NOLINT(*-member-init)
  ::explicit_bzero(stack.data(), stack.size());
  try {
    open_library("/dev/null", {});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an empty file never loads.
  }
}

Library::Library(const std::string& path, std::span<const std::string> symbols,
                 std::span<const ChosenCopy> dependencies) {
  void* handle = std::ranges::any_of(dependencies, &ChosenCopy::is_out_of_reach)
                     ? open_through_stubs(path, dependencies)
                     : open_library(path, path);

  std::map<std::string, FunctionEntry> found;
  for (const std::string& symbol : symbols) {
    void* address = ::dlsym(handle, symbol.c_str());
    if (address == nullptr) continue;
    if (symbol.starts_with(checked_prefix)) {
      // It replaces a plain symbol of the same name, which is its body and not a classic function.
      const std::string name = symbol.substr(checked_prefix.size());
      found[name] = {.checked = checked_function(address, name)};
    } else {
      found.try_emplace(symbol,
                        FunctionEntry{.classic = reinterpret_cast<ClassicFunction>(address)});
    }
  }
  for (const auto& [name, entry] : found) {
    const char* signature = entry.signature();
    functions_.push_back({name, signature != nullptr ? signature : "",
                          entry.checked != nullptr && entry.checked->state != nullptr});
    entries_.push_back(entry);
  }
}

}  // namespace rfaas::executor
