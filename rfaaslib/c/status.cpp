#include "rfaaslib/c/status.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <optional>

#include "common/wire/error_names.hpp"

namespace rfaas::c {
namespace {

static_assert(RFAAS_DATA_LOST == wire::error_names.size(), "each ErrorCode needs its status");

/// Each thread's message. A thread_local string would be gone by the time atexit handlers run.
std::optional<pthread_key_t> message_key() {
  static const auto key = [] {
    pthread_key_t made{};
    return ::pthread_key_create(&made, std::free) == 0 ? std::optional(made) : std::nullopt;
  }();
  return key;
}

void keep_message(const char* message) {
  const auto key = message_key();
  if (!key) return;
  void* old = ::pthread_getspecific(*key);
  char* copy = ::strdup(message);
  std::free(::pthread_setspecific(*key, copy) == 0 ? old : copy);
}

}  // namespace

rfaas_status report(const std::exception& failure) noexcept {
  keep_message(failure.what());
  if (const auto* error = dynamic_cast<const Error*>(&failure)) {
    return static_cast<rfaas_status>(error->code());
  }
  if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr) return RFAAS_OUT_OF_MEMORY;
  if (dynamic_cast<const std::invalid_argument*>(&failure) != nullptr) {
    return RFAAS_INVALID_ARGUMENT;
  }
  return RFAAS_SYSTEM_ERROR;
}

void throw_null(const char* parameter) {
  throw Error(ErrorCode::InvalidArgument, std::string(parameter) + " must not be null");
}

}  // namespace rfaas::c

const char* rfaas_status_name(rfaas_status status) {
  if (status == RFAAS_OK) return "OK";
  const auto place = static_cast<std::size_t>(status) - 1;
  return place < rfaas::wire::error_names.size() ? rfaas::wire::error_names[place] : "Unknown";
}

const char* rfaas_error_message() {
  const auto key = rfaas::c::message_key();
  const void* message = key ? ::pthread_getspecific(*key) : nullptr;
  return message != nullptr ? static_cast<const char*>(message) : "";
}
