// What arrives on a control connection. The first byte says how the rest is cut into reads.

#include "common/control/frame.hpp"
#include "common/wire/node_messages.hpp"
#include "common/wire/placement_messages.hpp"
#include "tests/fuzz/records.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rfaas::wire;
  if (size == 0) return 0;
  rfaas::control::FrameDecoder decoder;
  try {
    for (rdmalib::Bytes rest = std::as_bytes(std::span(data + 1, size - 1)); !rest.empty();) {
      rdmalib::Bytes read = rest.first(std::min<std::size_t>(data[0] + 1U, rest.size()));
      rest = rest.subspan(read.size());
      while (const auto frame = decoder.next(read)) {
        rfaas::fuzz::check_round_trip<rfaas::control::Hello, Failure, NodeInfo, Acquire, Acquired,
                                      LibraryPiece, StartExecutor, ExecutorStarted, ExecutorEnded,
                                      StopExecutor, ShrinkShare, Release, Released, ExecutorOutput,
                                      Draining, Place, Placed>(frame->message);
      }
      rfaas::fuzz::require(read.empty(), "the decoder takes all of a read");
    }
  } catch (const rfaas::Error& error) {
    rfaas::fuzz::require(error.code() == rfaas::ErrorCode::ProtocolError, "nonsense is named so");
  }
  return 0;
}
