#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "rdmalib/buffer.hpp"
#include "tests/soak/payload.hpp"
#include "tests/soak/soak.hpp"

namespace rfaas::soak {

/// What a call is to do, and what its caller may do to it.
struct Plan {
  Act act = Act::Answer;
  CallOptions options{};
  bool tight = false;                       ///< The output is a byte too small.
  std::optional<ErrorCode> cut_short_by{};  ///< It may be cancelled, or lose its lease.
};

/// Bytes in ordinary memory or in the pool, often at an odd address.
class Block {
 public:
  Block(Random& random, const rdmalib::MemoryPool& pool, std::size_t size);
  [[nodiscard]] base::MutableBytes bytes() const { return bytes_; }

 private:
  std::vector<std::byte> ordinary_;
  rdmalib::Buffer<std::byte> pooled_;
  base::MutableBytes bytes_;
};

/// One call of random sizes, which knows how it may end.
class Job {
 public:
  Job(Random& random, const rdmalib::MemoryPool& pool, const Plan& plan);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Fails the run if the call never ended, if its output changed after it was abandoned, or if it
  /// ran after it was withdrawn.
  ~Job();

  [[nodiscard]] Input input() const { return split_ ? Input(inputs_) : inputs_[0]; }
  [[nodiscard]] Output output() const { return split_ ? Output(outputs_) : outputs_[0]; }
  [[nodiscard]] const CallOptions& options() const { return plan_.options; }

  /// Runs `outcome`, which returns the result's size or throws, and fails the run unless the call
  /// could rightly end so.
  void judge(const std::function<std::size_t()>& outcome);

  /// The call has ended with no result. Its output is put to other use.
  void abandon();

  [[nodiscard]] bool abandoned() const { return abandoned_; }
  [[nodiscard]] bool succeeded() const { return ended_ && !abandoned_; }

 private:
  [[nodiscard]] bool is_right(std::size_t size) const;
  [[nodiscard]] bool is_expected(const Error& error) const;
  [[nodiscard]] std::string describe() const;

  Plan plan_;
  std::size_t input_size_;
  Order order_;
  std::size_t capacity_;
  Block input_;
  Block output_;  // A guard follows the capacity.
  bool split_;
  std::array<Input, 2> inputs_;
  std::array<Output, 2> outputs_;
  bool ended_ = false;
  bool abandoned_ = false;
  bool never_started_ = false;  // Or so its error says.
};

/// Whether each worker of the lease gives a right result now.
bool every_worker_serves(const Lease& lease, Random& random);

}  // namespace rfaas::soak
