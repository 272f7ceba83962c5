#pragma once

#include <memory>

#include "executor/faults.hpp"
#include "executor/request.hpp"
#include "executor/scratch.hpp"

namespace rfaas::executor {

/// Gets a call's input to where its function can read it, and its result to the client.
class CallBuffers {
 public:
  /// Makes and touches what the first call will need.
  explicit CallBuffers(WorkerActivity& activity);

  /// Between calls it keeps at most `allowance` bytes. The connection must close before this ends.
  void attach(rdmalib::Connection& connection, std::size_t allowance);

  /// Whether `private_output` needs no `reserve_output` first, for a result that fits in a reply.
  [[nodiscard]] bool ready_for_plain_call() const { return ready_for_plain_call_; }

  /// The input in one aligned piece. With `in_place` that may be the client's own memory.
  std::byte* fetch_input(const CheckedRequest& request, bool in_place, std::size_t alignment);

  /// The input in several blocks: the client's own memory, where that is mapped, and else one.
  std::span<const base::Bytes> fetch_blocks(const CheckedRequest& request);

  /// The client's own memory, or null if the function cannot write there.
  std::byte* shared_output(const CheckedRequest& request, std::size_t alignment);

  void reserve_output(std::size_t capacity);

  /// Behind it come a canary, padding and then a guard. A function that overruns by little thus
  /// fails one call, which can say what size it needed, and not its executor.
  std::byte* private_output(std::size_t capacity) {
    std::byte* const output = output_.data();
    base::store(output + capacity, canary);
    return output;
  }
  static bool was_overrun(const std::byte* output, std::size_t capacity) {
    return base::load<std::uint64_t>(output + capacity) != canary;
  }

  /// Writes the first bytes of the private output to the ranges, and then sends the reply.
  void write_output(std::span<const Part> ranges, const wire::Reply& reply) {
    write(output_, ranges, reply);
  }

  /// Room for a result that has outgrown its output. It is never released before `drop_kept`.
  /// Only after `reserve_output`. Throws OutOfMemory.
  std::byte* keep(std::size_t size);
  [[nodiscard]] base::Bytes kept() const { return {kept_.data(), kept_size_}; }
  void write_kept(std::span<const Part> ranges, const wire::Reply& reply) {
    write(kept_, ranges, reply);
  }
  void drop_kept() { kept_size_ = 0; }

  /// Where the client may write its next input, once an input has had to be read.
  [[nodiscard]] rdmalib::RemoteAddress offered_input() const { return offered_input_; }

  /// After a call, so that the next function has the lease's memory to itself.
  void release_excess() {
    if (input_.capacity() + output_.capacity() + kept_.capacity() > allowance_) release();
  }

  /// Whether there is enough to be worth giving back when the worker is idle.
  [[nodiscard]] bool large() const { return input_.large() || output_.large() || kept_.large(); }
  void release();

 private:
  static constexpr std::uint64_t canary = 0xC3A5'9E17'D24B'F068;

  std::byte* written_input();
  void write(Scratch& from, std::span<const Part> ranges, const wire::Reply& reply);
  void offer_input_buffer();
  void wait_for(rdmalib::Ticket ticket);

  WorkerActivity& activity_;
  rdmalib::Connection* connection_ = nullptr;
  std::size_t allowance_ = 0;
  Scratch input_{rdmalib::Access::LocalRead | rdmalib::Access::LocalWrite};
  Scratch written_{rdmalib::Access::LocalWrite | rdmalib::Access::RemoteWrite};
  Scratch output_;
  std::unique_ptr<rdmalib::Region> written_region_;
  rdmalib::RemoteAddress offered_input_{};
  rdmalib::Ticket output_borrowed_{};
  bool ready_for_plain_call_ = false;
  bool may_offer_ = false;
  Scratch kept_{rdmalib::Access::LocalRead};
  std::size_t kept_size_ = 0;
  std::array<base::Bytes, wire::max_ranges> blocks_;
};

}  // namespace rfaas::executor
