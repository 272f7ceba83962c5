#include "rfaaslib/log.hpp"

#include <fmt/core.h>

#include <condition_variable>
#include <cstdio>
#include <deque>

#include "base/os/locks.hpp"
#include "base/text.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

constexpr std::size_t most_waiting_lines = 4096;

}  // namespace

struct Log::Shared {
  struct Line {
    LogLevel level;
    std::string text;
    std::size_t dropped_after = 0;
  };

  void deliver(LogLevel level, const std::string& text) const noexcept {
    try {
      if (sink) {
        sink(level, text);
      } else {
        fmt::print(stderr, "rfaas: {}\n", text);
      }
    } catch (...) {
      // There is nowhere left to report that the log has failed.
    }
  }

  void serve() {
    base::Lock lock(mutex);
    while (true) {
      while (!closed && lines.empty()) changed.wait(lock);
      if (lines.empty()) return;
      const Line line = std::move(lines.front());
      lines.pop_front();
      lock.unlock();
      deliver(line.level, line.text);
      if (line.dropped_after > 0) {
        deliver(LogLevel::Warning,
                fmt::format("the log fell behind, and dropped {} lines", line.dropped_after));
      }
      lock.lock();
      ++delivered;
      changed.notify_all();
    }
  }

  Sink sink;
  base::Mutex mutex;
  std::condition_variable_any changed;
  std::deque<Line> lines RFAAS_GUARDED_BY(mutex);
  std::uint64_t accepted RFAAS_GUARDED_BY(mutex) = 0;
  std::uint64_t delivered RFAAS_GUARDED_BY(mutex) = 0;
  bool closed RFAAS_GUARDED_BY(mutex) = false;
  std::thread thread;
};

Log::Log(Sink sink) : shared_(std::make_shared<Shared>()), goes_to_stderr_(!sink) {
  shared_->sink = std::move(sink);
}

void Log::operator()(LogLevel level, std::string_view line) const noexcept {
  Shared& shared = *shared_;
  try {
    const base::Lock lock(shared.mutex);
    if (shared.closed || (level == LogLevel::Detail && !shared.sink)) return;
    if (shared.lines.size() == most_waiting_lines) {
      ++shared.lines.back().dropped_after;
      return;
    }
    if (!shared.thread.joinable()) {
      shared.thread = start_thread("rfaas-log", [&shared] { shared.serve(); });
    }
    shared.lines.push_back({level, base::printable(line)});
    ++shared.accepted;
    shared.changed.notify_all();
  } catch (const std::exception&) {
    // With no memory or thread to be had, the line is lost.
  }
}

void Log::flush() const {
  base::Lock lock(shared_->mutex);
  const std::uint64_t goal = shared_->accepted;
  while (shared_->delivered < goal) shared_->changed.wait(lock);
}

void Log::close() const {
  {
    const base::Lock lock(shared_->mutex);
    shared_->closed = true;
  }
  shared_->changed.notify_all();
  if (shared_->thread.joinable()) shared_->thread.join();
  shared_->sink = nullptr;
}

}  // namespace rfaas::detail
