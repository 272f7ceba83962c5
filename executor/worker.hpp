#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "executor/faults.hpp"
#include "executor/library.hpp"
#include "executor/meter.hpp"
#include "executor/request.hpp"
#include "executor/scratch.hpp"
#include "rdmalib/os/backoff.hpp"
#include "rdmalib/os/fork.hpp"

namespace rfaas::executor {

/// Serves one connection's calls in order, on the thread that made it.
class Worker {
 public:
  /// Makes and touches what the first call will need.
  explicit Worker(std::uint32_t index);

  /// Returns when the client says goodbye. Throws TransportError if the connection ends otherwise.
  /// A negative `hot_timeout` means that it never stops polling.
  void serve(std::unique_ptr<rdmalib::Connection> connection, const Library& library,
             std::chrono::milliseconds hot_timeout, const Meter& meter);

 private:
  /// What the worker keeps about one function.
  struct Served {
    Entry entry;
    void* state = nullptr;
    bool has_state = false;
    bool takes_slots = false;     ///< Its input may stay in a slot, whose alignment is enough.
    std::uint8_t brief_runs = 0;  ///< In a row, counted until that settles the question.
  };

  rdmalib::MutableBytes spin_for_request(rdmalib::Backoff& backoff, rdmalib::Clock::duration limit);
  rdmalib::MutableBytes wait_for_request(rdmalib::Clock::duration spun);
  rdmalib::MutableBytes sleep_for_request();
  void wait_for(rdmalib::Ticket ticket);

  /// The compiler makes a short path of the same code for a plain call, which stays in its slots.
  template <bool Plain>
  void answer(Served& function);
  void answer_any(Served& function);
  std::byte* reserve_output(std::size_t capacity);
  void aim(rdmalib::Bytes input, rdmalib::MutableBytes output);
  void prepare(const Entry& entry);
  std::byte* fetch_input(bool may_share, std::size_t alignment);
  bool invoke(Served& function);
  bool set_up_state(Served& function);
  template <bool Plain>
  void send_result(wire::Reply reply);
  void scatter_result(wire::Reply reply);
  void send_failure(wire::Status status, std::string_view message);

  Activity activity_;
  Scratch input_{rdmalib::Access::LocalRead | rdmalib::Access::LocalWrite};
  Scratch output_;
  std::unique_ptr<rdmalib::Connection> connection_;  // Closes before the buffers it borrows go.
  rdmalib::Ticket output_borrowed_{};
  bool plain_is_ready_ = false;  // `output_` has room for a plain call, and is not borrowed.

  std::vector<Served> functions_;
  std::vector<std::pair<const rfaas_state*, void*>> states_;
  rdmalib::Clock::duration hot_timeout_{};
  bool shares_memory_ = false;
  Meter meter_;
  std::int64_t brief_ticks_ = 0;
  std::int64_t idle_since_ = 0;
  rdmalib::ForkMark process_;

  CheckedRequest request_;
  rfaas_call call_{};
  bool output_in_place_ = false;
  std::array<char, 2048> message_{};
};

}  // namespace rfaas::executor
