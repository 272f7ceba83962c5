#include "executor/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "executor/elf.hpp"
#include "rdmalib/os/mapping.hpp"
#include "rfaas/error.hpp"

namespace rfaas::executor {
namespace {

constexpr std::string_view checked_prefix = "rfaas_export_";

/// Copying one costs less than mapping it.
using SmallFile = std::array<std::byte, std::size_t{32} << 10>;

std::vector<std::string> read_symbols(int file) {
  const std::size_t size = rdmalib::sealed_size(file);
  if (SmallFile buffer;
      size <= buffer.size() && std::cmp_equal(::pread(file, buffer.data(), size, 0), size)) {
    return exported_functions(rdmalib::Bytes(buffer).first(size));
  }
  const rdmalib::Mapping bytes = rdmalib::Mapping::read_only(file, size);
  return exported_functions(bytes.bytes().first(size));
}

void* open_library(int file) {
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  // Binding at once turns a missing symbol into an error now, and not a crash in some later call.
  if (void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  std::string message = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  if (message.starts_with(path + ": ")) message.erase(0, path.size() + 2);
  throw Error(ErrorCode::LibraryNotLoadable, message);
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

void Library::rehearse() {
  SmallFile stack;
  ::explicit_bzero(stack.data(), stack.size());
  try {
    open_library(rdmalib::sealed_memory_file("rfaas-rehearsal", 0).get());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an empty file never loads.
  }
}

Library::Library(rdmalib::Descriptor file) : file_(std::move(file)) {
  const std::vector<std::string> symbols = read_symbols(file_.get());
  void* handle = open_library(file_.get());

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
