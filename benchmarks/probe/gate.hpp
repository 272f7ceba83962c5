#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/os/descriptor.hpp"
#include "rfaas/lease.hpp"

namespace rfaas::bench {

/// Keeps a worker busy until it is opened, so that the calls behind it can only queue.
class Gate {
 public:
  explicit Gate(const Lease& lease, const CallOptions& options = {})
      : path_(std::filesystem::temp_directory_path() / "rfaas-gate-XXXXXX") {
    const int file = ::mkstemp(path_.data());
    if (file < 0) base::throw_errno("create " + path_);
    ::close(file);
    call_ = lease.function("wait_for_removal").async(std::span(path_), {}, options);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { ::unlink(path_.c_str()); }

  void open() {
    if (call_.ready()) {
      call_.get();
      throw std::runtime_error("the worker did not wait: it does not see " + path_);
    }
    std::filesystem::remove(path_);
    call_.get();
  }

 private:
  std::string path_;
  Future call_;
};

}  // namespace rfaas::bench
