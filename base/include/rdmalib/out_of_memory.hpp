#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "rdmalib/api.hpp"

namespace rdmalib {

/// Memory could not be had or pinned. The message names the limit, its value and the size wanted.
class RFAAS_API OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // A string that can be copied without throwing.
};

}  // namespace rdmalib
