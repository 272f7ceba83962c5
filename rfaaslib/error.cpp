#include "rfaas/error.hpp"

namespace rfaas {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
      return "InvalidArgument";
    case ErrorCode::InvalidSettings:
      return "InvalidSettings";
    case ErrorCode::LibraryNotFound:
      return "LibraryNotFound";
    case ErrorCode::LibraryNotLoadable:
      return "LibraryNotLoadable";
    case ErrorCode::FunctionNotFound:
      return "FunctionNotFound";
    case ErrorCode::OutputTooSmall:
      return "OutputTooSmall";
    case ErrorCode::FunctionFailed:
      return "FunctionFailed";
    case ErrorCode::FunctionCrashed:
      return "FunctionCrashed";
    case ErrorCode::ExecutorLost:
      return "ExecutorLost";
    case ErrorCode::Timeout:
      return "Timeout";
    case ErrorCode::Cancelled:
      return "Cancelled";
    case ErrorCode::LeaseEnded:
      return "LeaseEnded";
    case ErrorCode::AccessDenied:
      return "AccessDenied";
    case ErrorCode::NoCapacity:
      return "NoCapacity";
    case ErrorCode::Unreachable:
      return "Unreachable";
    case ErrorCode::TransportUnavailable:
      return "TransportUnavailable";
    case ErrorCode::OutOfMemory:
      return "OutOfMemory";
    case ErrorCode::ProtocolError:
      return "ProtocolError";
    case ErrorCode::SystemError:
      return "SystemError";
  }
  return "Unknown";
}

}  // namespace rfaas
