#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace rfaas::python {

/// Releases the GIL for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// An interpreter that is exiting ends a daemon thread here by unwinding its stack. That would
  /// abort the process, so the thread sleeps instead.
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* thread_;
};

}  // namespace rfaas::python
