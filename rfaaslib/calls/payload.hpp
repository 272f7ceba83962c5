#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "common/wire/call.hpp"
#include "rdmalib/buffer.hpp"
#include "rdmalib/memory/area.hpp"
#include "rfaaslib/calls/layout.hpp"

namespace rfaas::detail {

/// A call's input and output, and the memory that they hold meanwhile. Small ones are copied
/// through the slots. Larger ones go straight from and to registered memory, and any other memory
/// is staged in the pool. Whatever copies or registers runs outside the engine's lock.
class Payload {
 public:
  /// The input or the output of a payload that is not small.
  struct Side {
    /// One for each block, or none if some block is not in registered memory.
    std::vector<std::shared_ptr<rdmalib::Area>> areas;
    rdmalib::Buffer<std::byte> staged;  ///< Stands in for the user's memory, unless it is empty.
  };

  /// What only a payload that is not small needs. A record keeps it for its later calls.
  struct Large {
    Side input;
    Side output;
    bool input_is_readable = false;  ///< By the worker. Else its areas serve only the local device.

    // While it is being prepared or unpacked.
    std::size_t copy_size = 0;
    bool copy_has_begun = false;
    std::atomic<bool> interrupted{false};
    std::shared_ptr<rdmalib::Domain> destination;  ///< What it is being prepared for.

    // While it is in flight.
    rdmalib::Ticket ticket{};  ///< The transport has the input until this completes.
    bool output_is_lent = false;
    bool header_is_claimed = false;
    bool placed = false;  ///< The worker has written the result to the output's ranges.
  };

  Layout input;
  Layout output;

  /// Throws Error if the sizes cannot be those of real memory.
  void assign(const Input& in, const Output& out) {
    input.assign(in);
    output.assign(out);
  }

  /// Whether `examine` has anything to do.
  [[nodiscard]] bool needs_examining(bool may_run_again) const {
    return (input.size() | output.size()) >= wire::copy_limit || !input.contiguous() ||
           input.temporary() || (may_run_again && input.may_overlap(output));
  }

  /// Finds out which of the memory is registered. Returns whether the input must be staged at once,
  /// because it may not last or the output may overwrite it.
  bool examine(bool may_run_again);

  /// Replaces the input with a copy in the pool. Throws OutOfMemory.
  void stage_input(const rdmalib::MemoryPool& pool);

  /// Null for a small payload, which holds nothing and is always ready.
  [[nodiscard]] Large* large() const { return active_; }

  // All that follows is for a large one.

  /// About how many bytes `prepare` must copy or register. 0 if it can be sent there as it is.
  [[nodiscard]] std::size_t preparation_size(const rdmalib::Domain& domain) const;

  /// Stages and registers for Large::destination, unless it is interrupted. Throws what the pool
  /// and the domain do.
  void prepare(const rdmalib::MemoryPool& pool);

  /// Whether all of a side is registered there.
  static bool is_lendable(const Side& side, const rdmalib::Domain& domain);

  /// Whether the input fits into a request beside the list of the output's ranges.
  [[nodiscard]] bool input_fits_slot(const rdmalib::Domain& domain) const;

  /// Visits each block of the output, or of the memory that stands in for it.
  template <class Visit>
  void for_each_output_block(Visit visit) const {
    if (active_->output.staged.empty()) {
      output.for_each_block(visit);
    } else {
      visit(base::MutableBytes(active_->output.staged));
    }
  }

  [[nodiscard]] std::size_t staged_bytes() const {
    return active_->input.staged.size() + active_->output.staged.size();
  }

  /// Copies a result of this size out of the pool, if it is there, and lets go of all memory.
  void finish(std::size_t result_size);

 private:
  void stage_output(const rdmalib::MemoryPool& pool);
  template <class Stage>
  void register_side(Side& side, Stage stage_again);

  Large* active_ = nullptr;
  std::unique_ptr<Large> storage_;
};

}  // namespace rfaas::detail
