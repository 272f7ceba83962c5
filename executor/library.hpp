#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "executor/dependencies.hpp"
#include "rfaas/function.h"

namespace rfaas::executor {

using ClassicFunction = std::uint32_t (*)(void* in, std::uint32_t size, void* out);

/// One of the two is set.
struct Entry {
  ClassicFunction classic = nullptr;
  const rfaas_function* checked = nullptr;
};

/// The client's library. It stays loaded until the process ends.
class Library {
 public:
  /// Runs its constructors. Throws Error with LibraryNotLoadable.
  Library(const std::string& path, std::span<const std::string> symbols,
          std::span<const ChosenCopy> dependencies);

  /// Takes, ahead of time, the page faults and path lookups that a process's first load would.
  static void rehearse();

  /// Sorted, with the entry of each at the same place.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<std::string> names_;
  std::vector<Entry> entries_;
};

}  // namespace rfaas::executor
