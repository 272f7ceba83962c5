#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "rfaas/data.hpp"
#include "rfaas/error.hpp"

namespace rfaas {

namespace detail {
struct Call;
struct Callee;
class Engine;
struct FunctionAccess;
struct FutureAccess;
struct RefAccess;
struct TypedAccess;
}  // namespace detail

struct CallOptions {
  /// Which worker of the lease, counted from 0. It runs its calls in the order they were made.
  /// By default, any free one.
  std::optional<unsigned> worker{};

  /// Ends the call with ErrorCode::Timeout this long after it was made, and stops its executor if
  /// it has started. In a map, the time behind the map's other calls does not count. By default a
  /// function may take as long as it likes.
  std::optional<std::chrono::duration<double>> timeout{};

  /// How many more times to run the call if its executor crashes or is lost. A crash that is known
  /// to be another call's uses none of them. A call that had not started needs none.
  unsigned retries = 0;

  /// Fails the call with ErrorCode::StateLost, and does not run it, if its worker has restarted
  /// and Lease::on_worker_start has not restored it.
  bool needs_state = false;
};

/// A call that may not have ended yet. Until it has, its input must not change and its output
/// must not be touched. Afterwards, however it ended, nothing touches either again.
/// One thread may use a Future at a time, except that any may call `cancel`.
class [[nodiscard]] Future {
 public:
  Future() = default;
  Future(Future&& other) noexcept : call_(std::exchange(other.call_, nullptr)) {}
  Future& operator=(Future&& other) noexcept {
    Future old(std::move(other));
    std::swap(call_, old.call_);
    return *this;
  }

  /// Cancels a call that has not ended. One that has started gets a second to finish first, which
  /// Futures that are destroyed one after the other share.
  ~Future() {
    if (call_ != nullptr) drop();
  }

  /// False if it was made empty, moved from or given a callback. Its other members then throw.
  [[nodiscard]] bool valid() const noexcept { return call_ != nullptr; }

  /// Waits, and returns the bytes of output or throws Error. May be called again.
  RFAAS_API std::size_t get();

  /// Waits at most this long, and says whether the call has ended. The call carries on if not.
  [[nodiscard]] RFAAS_API bool wait_for(std::chrono::duration<double> timeout);

  /// Whether the call has ended. Never waits.
  [[nodiscard]] RFAAS_API bool ready();

  /// Returns once the call has ended, with ErrorCode::Cancelled unless it was just finishing.
  /// If it had started, its executor is stopped and replaced.
  RFAAS_API void cancel();

  /// Hands the call over to `callback`, which gets it once it has ended. A lease's callbacks run
  /// one at a time on a thread of their own, and may make calls and wait for them. Releasing the
  /// lease waits for them.
  template <std::invocable<Future> Callback>
  void then(Callback callback) {
    if constexpr (std::is_copy_constructible_v<Callback>) {
      hand_over(std::move(callback));
    } else {
      hand_over([owned = std::make_shared<Callback>(std::move(callback))](Future call) {
        (*owned)(std::move(call));
      });
    }
  }

 private:
  friend struct detail::FutureAccess;
  explicit Future(detail::Call* call) : call_(call) {}
  RFAAS_API void hand_over(std::function<void(Future)> callback);
  RFAAS_API void drop() noexcept;

  detail::Call* call_ = nullptr;
};

/// A function of a lease's library. Cheap to copy, and safe to use from several threads.
/// `in` is anything that converts to Input, and `out` to Output.
/// They may be any memory, of any sizes, and may overlap. Registered memory saves a
/// copy. After a failure the output's content is unspecified.
class Function {
 public:
  // A move copies, so that a Function is never empty.
  Function(const Function&) = default;
  Function& operator=(const Function&) = default;
  ~Function() = default;

  [[nodiscard]] RFAAS_API const std::string& name() const;

  /// The types of a typed function, such as "(list<f64>,str)->f64". Empty for any other.
  [[nodiscard]] RFAAS_API const std::string& signature() const;

  /// Makes a call, waits, and returns the bytes of output. Throws Error.
  RFAAS_API std::size_t execute(const detail::In& in, const detail::Out& out,
                                const CallOptions& options = {}) const;

  /// Makes a call without waiting. Any number may be pending: those that find no free slot queue
  /// in the client. Only a wrong argument throws here; any other failure comes from the Future.
  RFAAS_API Future async(const detail::In& in, const detail::Out& out,
                         const CallOptions& options = {}) const;

  /// Calls the function on each input and the output at the same place, keeping all workers busy.
  /// As each call ends, in any order, `done` gets its place and its Future on the calling thread.
  /// If `done` throws, no more calls start, and the exception leaves once those under way are over.
  template <std::ranges::sized_range Inputs, std::ranges::sized_range Outputs>
  void map_each(Inputs&& inputs, Outputs&& outputs,
                const std::function<void(std::size_t, Future)>& done,
                const CallOptions& options = {}) const {
    auto in = std::ranges::begin(inputs);
    auto out = std::ranges::begin(outputs);
    const auto next = [&](const Starter& start) {
      start(*in, *out);
      ++in;
      ++out;
    };
    run_map(std::ranges::size(inputs), std::ranges::size(outputs), next, done, options);
  }

  /// The same, returning the bytes of each output and throwing the first failure.
  template <std::ranges::sized_range Inputs, std::ranges::sized_range Outputs>
  std::vector<std::size_t> map(Inputs&& inputs, Outputs&& outputs,
                               const CallOptions& options = {}) const {
    std::vector<std::size_t> sizes(std::ranges::size(inputs));
    map_each(
        inputs, outputs, [&](std::size_t place, Future call) { sizes[place] = call.get(); },
        options);
    return sizes;
  }

 private:
  friend class Lease;
  friend struct detail::RefAccess;
  friend struct detail::FunctionAccess;
  friend struct detail::TypedAccess;
  using Starter = std::function<void(const detail::In&, const detail::Out&)>;

  Function(std::shared_ptr<detail::Engine> engine, detail::Callee* callee)
      : engine_(std::move(engine)), callee_(callee) {}
  RFAAS_API void run_map(std::size_t inputs, std::size_t outputs,
                         const std::function<void(const Starter&)>& next,
                         const std::function<void(std::size_t, Future)>& done,
                         const CallOptions& options) const;

  std::shared_ptr<detail::Engine> engine_;
  detail::Callee* callee_;
};

}  // namespace rfaas
