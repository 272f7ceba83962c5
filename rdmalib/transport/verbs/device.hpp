#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/os/locks.hpp"
#include "rdmalib/transport/domain.hpp"
#include "rdmalib/transport/verbs/handles.hpp"

namespace rdmalib::verbs {

class Device;

/// Receives the asynchronous events of one connection. The device has a single stream of them,
/// which other threads read.
class AsyncEvents {
 public:
  AsyncEvents(Device& device, const ibv_qp& pair, const ibv_cq& queue);
  AsyncEvents(const AsyncEvents&) = delete;
  AsyncEvents& operator=(const AsyncEvents&) = delete;
  ~AsyncEvents();

  /// Readable from a `post` or a `ring` until the next `take`.
  [[nodiscard]] int descriptor() const { return bell_.get(); }
  void ring() const;

  /// Keeps the event if it is this connection's.
  void post(const ibv_async_event& event);

  /// The events so far, as a mask of `bit`s.
  std::uint64_t take();
  static constexpr std::uint64_t bit(ibv_event_type type) { return std::uint64_t{1} << type; }

 private:
  Device& device_;
  const ibv_qp* pair_;
  const ibv_cq* queue_;
  base::Descriptor bell_;
  std::atomic<std::uint64_t> events_{0};
};

class VerbsRegion final : public Region {
 public:
  /// The device checks `local` for this process's work requests, and `exposed`, or else `local`
  /// too, for a peer's. An empty region has neither.
  VerbsRegion(const Memory& memory, std::shared_ptr<Device> device, Owned<ibv_mr> local,
              Owned<ibv_mr> exposed);

  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] std::uint32_t local_key() const { return local_key_; }
  [[nodiscard]] RemoteAddress remote_start() const { return remote_start_; }

 private:
  std::shared_ptr<Device> device_;
  Owned<ibv_mr> local_;
  Owned<ibv_mr> exposed_;
  std::uint32_t local_key_ = 0;
  RemoteAddress remote_start_;
};

/// The part of a RemoteAddress's key that the peer's device checks.
constexpr std::uint32_t device_key(RemoteAddress remote) {
  return static_cast<std::uint32_t>(remote.key);
}

/// Whether the key tells that `size` bytes from here run past the region's end. The device checks
/// each work request by itself, so it would let the first parts of a split write arrive.
bool overruns(RemoteAddress remote, std::uint64_t size);

/// An RDMA device with this process's one protection domain on it.
///
/// A thread of its own sleeps on the asynchronous events. Connections cannot each watch that one
/// descriptor, since the kernel lets a file wake no more than 500 nested epoll sets.
class Device final : public Domain {
 public:
  static std::shared_ptr<Device> of(ibv_context* context);
  explicit Device(ibv_context* context);
  ~Device() override;

  /// Null for pages that the kernel will not pin with this access, such as some mapped files.
  std::unique_ptr<Region> register_memory(const Memory& memory) override;

  /// `flags` are ibv_access_flags. Null, or OutOfMemory, as for register_memory.
  [[nodiscard]] Owned<ibv_mr> pin(base::MutableBytes bytes, unsigned flags) const;

  [[nodiscard]] ibv_context* context() const { return domain_->context; }
  [[nodiscard]] ibv_pd* protection_domain() const { return domain_.get(); }
  [[nodiscard]] const ibv_device_attr& limits() const { return limits_; }
  [[nodiscard]] std::string name() const { return ibv_get_device_name(context()->device); }
  [[nodiscard]] bool is_iwarp() const { return is_iwarp_; }
  [[nodiscard]] bool has_atomics() const { return limits_.atomic_cap != IBV_ATOMIC_NONE; }

  /// Reads and acknowledges the waiting asynchronous events, and posts each to its mailbox.
  void route_events();

 private:
  friend class AsyncEvents;

  [[nodiscard]] unsigned access_flags(Access access) const;
  void start_watching() RFAAS_REQUIRES(mutex_);
  void watch_events();

  Owned<ibv_pd> domain_;
  ibv_device_attr limits_{};
  bool is_iwarp_;
  base::Mutex mutex_;
  std::vector<AsyncEvents*> mailboxes_ RFAAS_GUARDED_BY(mutex_);
  base::Descriptor stop_;
  base::Descriptor events_;  ///< An epoll set of the device and of `stop_`.
  std::unique_ptr<std::thread> watcher_;
};

}  // namespace rdmalib::verbs
