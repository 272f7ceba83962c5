#include "rfaas/error.hpp"

#include "common/wire/error_names.hpp"

namespace rfaas {

std::string_view to_string(ErrorCode code) {
  const std::string_view name = wire::error_name(code);
  return name.empty() ? "Unknown" : name;
}

}  // namespace rfaas
