#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/wire/records.hpp"
#include "executor/dependencies.hpp"
#include "rfaas/function.h"

namespace rfaas::executor {

using ClassicFunction = std::uint32_t (*)(void* in, std::uint32_t size, void* out);

/// One of the two is set.
struct FunctionEntry {
  ClassicFunction classic = nullptr;
  const rfaas_function* checked = nullptr;

  /// Null unless it is typed. A description of version 1 ends before that member.
  [[nodiscard]] const char* signature() const {
    return checked != nullptr && checked->version >= 2 ? checked->signature : nullptr;
  }
};

/// The client's library. It stays loaded until the process ends.
class Library {
 public:
  /// Runs its constructors. Throws Error with LibraryNotLoadable.
  Library(const std::string& path, std::span<const std::string> symbols,
          std::span<const ChosenCopy> dependencies);

  /// Takes, ahead of time, the page faults and path lookups that a process's first load would.
  static void warm_up();

  /// Sorted, with the entry of each at the same place.
  [[nodiscard]] const std::vector<wire::FunctionInfo>& functions() const { return functions_; }
  [[nodiscard]] const std::vector<FunctionEntry>& entries() const { return entries_; }

 private:
  std::vector<wire::FunctionInfo> functions_;
  std::vector<FunctionEntry> entries_;
};

}  // namespace rfaas::executor
