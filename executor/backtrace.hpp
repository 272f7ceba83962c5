#pragma once

#include <array>

#include "common/wire/executor_messages.hpp"

/// Finds out where a thread is. All but `find_symbolizer` is safe in a signal handler.
namespace rfaas::executor {

/// An address in the current instruction of each function, the innermost first.
struct Frames {
  std::array<void*, 64> addresses{};
  std::size_t count = 0;
};

/// Those of this thread, from where a signal interrupted it, or from here if `context` is null.
void capture_frames(Frames& frames, void* context);

/// For the handler of a fault. If that came from following a damaged stack, `capture_frames`
/// returns with what it has, and this does not.
void leave_capture();

void find_symbolizer();

/// Has the symbolizer name the frames. If it has named none by the deadline, the text has the
/// exported functions among them.
void describe_frames(const Frames& frames, wire::BacktraceSlot& slot, base::Deadline deadline);

}  // namespace rfaas::executor
