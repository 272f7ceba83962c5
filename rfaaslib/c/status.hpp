#pragma once

#include <exception>

#include "rfaas/client.h"

namespace rfaas::c {

/// Keeps the message for rfaas_error_message, and returns the status that stands for the exception.
rfaas_status report(const std::exception& failure) noexcept;

/// Runs the body of a function of the C API.
template <class Body>
rfaas_status status_of(Body body) {
  try {
    body();
    return RFAAS_OK;
  } catch (const std::exception& failure) {
    return report(failure);
  }
}

[[noreturn]] void throw_null(const char* parameter);

/// What a pointer from the caller points to. Throws Error if it is null.
template <class T>
T& required(T* pointer, const char* parameter) {
  if (pointer == nullptr) throw_null(parameter);
  return *pointer;
}

}  // namespace rfaas::c
