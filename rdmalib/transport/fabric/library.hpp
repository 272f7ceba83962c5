#pragma once

#include <array>
#include <csignal>
#include <memory>
#include <string_view>

#include "base/os/fork.hpp"
#include "base/os/signals.hpp"
#include "rdmalib/transport/connection.hpp"
#include "rdmalib/transport/fabric/entry_points.hpp"

namespace rdmalib::fabric {

/// Loads the module the first time, for good. Throws TransportError, and then tries again next
/// time.
const EntryPoints& libfabric();

/// libfabric's words for an error code of either sign.
std::string error_text(std::ptrdiff_t code);

/// Unless `result` is 0, throws OutOfMemory or TransportError: "cannot <action>: <reason>".
void require(std::ptrdiff_t result, std::string_view action);

/// A forked child shares its parent's sockets and queues, so it closes nothing that it inherits.
struct Close {
  template <class Object>
  void operator()(Object* object) const {
    if (!mark.inherited()) fi_close(&object->fid);
  }
  base::ForkMark mark;
};

template <class Object>
using Handle = std::unique_ptr<Object, Close>;

/// Owns what `open` makes, given a place for the pointer. Throws as `require` does.
template <class Object, class Open>
Handle<Object> opened(std::string_view action, Open open) {
  Object* object = nullptr;
  require(open(&object), action);
  return Handle<Object>(object);
}

/// False, and `handle` stays, if the provider says that the object is still in use.
template <class Object>
bool try_close(Handle<Object>& handle) {
  if (!handle || handle.get_deleter().mark.inherited()) return true;
  if (fi_close(&handle->fid) == -FI_EBUSY) return false;
  [[maybe_unused]] const Object* closed = handle.release();
  return true;
}

struct FreeInfo {
  void operator()(fi_info* info) const { libfabric().freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

/// Some providers take over the signals for crashes and for ending a process, even where they are
/// not used. This gives them back when it ends. Threads that start meanwhile take no signals.
class SignalGuard {
 public:
  SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;
  ~SignalGuard();

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};

  std::array<struct sigaction, signals.size()> actions_{};
  base::BlockedSignals blocked_;
};

}  // namespace rdmalib::fabric
