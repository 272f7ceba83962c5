#pragma once

#include <memory>

#include "base/os/fork.hpp"
#include "rfaas/client.hpp"
#include "rfaaslib/leases/source.hpp"
#include "rfaaslib/log.hpp"

namespace rfaas::detail {

/// Behind a Client, and kept by its leases.
class ClientState {
 public:
  explicit ClientState(const ClientOptions& given);
  ClientState(const ClientState&) = delete;
  ClientState& operator=(const ClientState&) = delete;
  ~ClientState() { log.close(); }

  ClientOptions options;  ///< Without the sink, which `log` has.
  Log log;
  base::ForkMark process;
  rdmalib::MemoryPool pool;
  std::string user;  ///< These two are for the operator of a cluster.
  std::string host;
  ApplicationReader applications;
  ControlThread control;
  std::unique_ptr<CoreSource> source;
};

/// Owns `object`, except in a forked child: there its threads do not exist, and its connections are
/// the parent's, so it is left as it is.
template <class T>
std::shared_ptr<T> own_in_this_process(std::unique_ptr<T> object) {
  return {object.release(), [process = base::ForkMark()](T* owned) {
            if (!process.inherited()) delete owned;
          }};
}

/// Runs `action`, and turns whatever it throws into an Error.
template <class Action>
auto with_typed_errors(Action action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc& error) {
    throw Error(ErrorCode::OutOfMemory, error.what());
  } catch (const std::invalid_argument& error) {
    throw Error(ErrorCode::InvalidArgument, error.what());
  } catch (const std::exception& error) {
    throw Error(ErrorCode::SystemError, error.what());
  }
}

}  // namespace rfaas::detail
