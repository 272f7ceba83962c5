#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/bytes.hpp"
#include "rdmalib/access.hpp"

namespace rdmalib {

/// Memory to be registered.
struct Memory {
  base::MutableBytes bytes;
  Access access = default_access;
  /// The sealed memfd that `bytes` maps from offset 0, or -1. It outlives the registration.
  int file = -1;
};

/// A registration, which ends when this is destroyed. Its key is then stale, and an access that a
/// peer starts with it fails. It keeps its domain alive. Any thread may use or destroy it.
class Region {
 public:
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  [[nodiscard]] const Memory& memory() const { return memory_; }

 protected:
  explicit Region(const Memory& memory) : memory_(memory) {}

 private:
  Memory memory_;
};

/// Where registrations hold: one transport on one device, shared by all of a process's connections
/// there. Thread-safe.
class Domain : public std::enable_shared_from_this<Domain> {
 public:
  Domain() = default;
  Domain(const Domain&) = delete;
  Domain& operator=(const Domain&) = delete;
  virtual ~Domain() = default;

  /// Slow: never call it for each message. Returns null for memory that this transport cannot
  /// share, which on shm is any without a file. Throws OutOfMemory at the locked-memory limit.
  virtual std::unique_ptr<Region> register_memory(const Memory& memory) = 0;

  /// Unlike its address, this is never given to a later domain.
  [[nodiscard]] std::uint64_t id() const { return id_; }

 private:
  static std::uint64_t next_id() {
    static std::atomic<std::uint64_t> count{0};
    return ++count;
  }

  std::uint64_t id_ = next_id();
};

}  // namespace rdmalib
