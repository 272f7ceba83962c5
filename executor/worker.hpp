#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/backoff.hpp"
#include "base/os/fork.hpp"
#include "executor/buffers.hpp"
#include "executor/library.hpp"
#include "executor/meter.hpp"
#include "executor/worker_control.hpp"

namespace rfaas::executor {

struct TaskContext;
class TaskRunner;

struct WorkerSettings {
  std::chrono::milliseconds hot_timeout{};  ///< Negative if it never stops polling.
  std::size_t buffer_allowance = 0;         ///< The bytes that it may keep between calls.
  bool may_hold_replies = false;
  bool traced = false;           ///< Its replies say when their functions ran.
  TaskContext* tasks = nullptr;  ///< What it shares with the other workers, if it may run tasks.
};

/// Serves one connection's requests in order, on the thread that made it.
class Worker {
 public:
  /// Makes and touches what the first call will need.
  explicit Worker(std::uint32_t index);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Returns when the client says goodbye. Throws TransportError if the connection ends otherwise.
  void serve(std::unique_ptr<rdmalib::Connection> connection, const Library& library,
             const WorkerSettings& settings, WorkerControl& control, const Meter& meter);

 private:
  /// What the worker keeps about one function.
  struct Function {
    FunctionEntry entry;
    void* state = nullptr;
    int (*run)(rfaas_call*) = nullptr;  ///< Of a checked function, once it has its state.
    bool may_be_plain = false;  ///< A slot's alignment is enough for it, and it is not traced.
    std::uint8_t runs_until_brief = 0;

    [[nodiscard]] bool brief() const { return runs_until_brief == 0; }
  };

  // Waiting, in waiting.cpp.
  base::MutableBytes wait_for_request();
  base::MutableBytes sleep_for_request();
  void note_cpu();

  // Answering. A plain call stays in its slots, and takes a short way through the same steps.
  base::MutableBytes next_request();
  base::MutableBytes next_request_between_tasks();
  void answer_plain(const wire::Request& head, base::Bytes input, Function& function);
  bool answer_any(const wire::Request& head, base::MutableBytes body);
  void answer_call(const wire::Request& head, const CheckedRequest& request, Function& function);
  void answer_typed(const wire::Request& head, const CheckedRequest& request, Function& function);
  void answer_fetch(const wire::Request& head, const CheckedRequest& request);
  void send_result(const CheckedRequest& request, base::MutableBytes output, bool in_place,
                   std::size_t size, const Function& function);
  static int grow_output(rfaas_call* call, std::uint64_t size);
  template <class Respond>
  void run(Function& function, base::Bytes input, base::MutableBytes output, Respond respond);
  int run_unprepared(Function& function);
  int bind_state(const rfaas_state& callbacks, rfaas_call& call);
  void open_link(const Part& order);

  // Replying.
  [[nodiscard]] wire::Reply reply(wire::Status status, std::size_t size = 0,
                                  bool brief = false) const;
  [[nodiscard]] wire::Reply timed(wire::Reply reply);
  void send(const wire::Reply& reply, base::Bytes body = {});
  void hold(const wire::Reply& reply, base::Bytes body);
  void flush();
  void send_failure(wire::Status status, std::string_view message);
  void send_no_result(std::size_t capacity);

  WorkerActivity activity_;
  CallBuffers buffers_{activity_};
  std::unique_ptr<rdmalib::Connection> connection_;  // Closes before the buffers it borrows go.
  std::unique_ptr<TaskRunner> tasks_;                // Once the client has opened a link.
  WorkerControl* control_ = nullptr;
  std::uint64_t number_ = 0;  // Of the latest request.
  std::size_t held_ = 0;      // Replies that have been posted and not flushed.
  wire::Operation batched_call_ = wire::Operation::Goodbye;  // BatchedCall if it may hold any.
  wire::Cpu cpu_ = 0;
  bool traced_ = false;
  base::Clock::duration run_started_{};  // Only if it is traced, and until the reply.

  std::vector<Function> functions_;
  std::vector<std::pair<const rfaas_state*, void*>> states_;
  base::Clock::duration hot_timeout_{};
  unsigned free_polls_ = 0;
  Meter meter_;
  std::int64_t brief_ticks_ = 0;
  base::ForkMark process_;

  rfaas_call call_{};
  wire::Status failure_ = wire::Status::Failed;  // What it means if the running function fails.
  std::vector<rfaas_argument> arguments_;
  std::array<char, 2048> message_{};

  const Library* library_ = nullptr;
  TaskContext* task_context_ = nullptr;
};

}  // namespace rfaas::executor
