#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "rfaas/call.hpp"
#include "rfaas/encoding.hpp"

namespace rfaas {

class Lease;
template <class T>
class Ref;

namespace detail {

struct Task;
struct RefAccess;

/// A Ref to bytes.
class UntypedRef {
 public:
  UntypedRef() = default;
  UntypedRef(const UntypedRef& other) noexcept : task_(other.task_) {
    if (task_ != nullptr) keep();
  }
  UntypedRef(UntypedRef&& other) noexcept : task_(std::exchange(other.task_, nullptr)) {}
  UntypedRef& operator=(UntypedRef other) noexcept {
    std::swap(task_, other.task_);
    return *this;
  }
  ~UntypedRef() {
    if (task_ != nullptr) drop();
  }

  [[nodiscard]] bool valid() const noexcept { return task_ != nullptr; }
  [[nodiscard]] RFAAS_API bool ready() const;
  [[nodiscard]] RFAAS_API bool wait_for(std::chrono::duration<double> timeout) const;

  /// Waits, and shows `use` the bytes, which last until it returns. Throws Error.
  RFAAS_API void read(const std::function<void(std::span<const std::byte>)>& use) const;

 private:
  friend struct RefAccess;
  explicit UntypedRef(Task* task) : task_(task) {}
  RFAAS_API void keep() const noexcept;
  RFAAS_API void drop() noexcept;

  Task* task_ = nullptr;
};

/// One argument of a submitted call. With neither function, `object` is an UntypedRef.
struct TaskParameter {
  const void* object = nullptr;
  std::size_t size = 0;
  void (*encode)(const void* object, std::byte* to) = nullptr;  ///< It is a value of `size` bytes.
  const UntypedRef& (*element)(const void* object, std::size_t place) = nullptr;  ///< Of `size`.
};

/// `result_size` is the most that the result's type allows.
RFAAS_API UntypedRef submit(const Function& function, std::span<const TaskParameter> parameters,
                            const CallOptions& options, std::size_t result_size);
RFAAS_API UntypedRef put(const Lease& lease, const TaskParameter& value);
RFAAS_API std::size_t wait_for_any(std::span<const UntypedRef* const> refs);
RFAAS_API std::size_t wait_for_any(std::span<Future* const> futures);

template <class T>
inline constexpr bool is_ref = false;
template <class T>
inline constexpr bool is_ref<Ref<T>> = true;

template <class Range>
concept RefRange = std::ranges::range<Range> && is_ref<std::ranges::range_value_t<Range>>;

/// The one place that looks inside a Ref.
struct TypedRefAccess {
  template <class T>
  static Ref<T> of(UntypedRef untyped) {
    return Ref<T>(std::move(untyped));
  }
  template <class T>
  static const UntypedRef& untyped(const Ref<T>& ref) {
    return ref.untyped_;
  }
};

/// It points to `value`.
template <class T>
TaskParameter task_parameter(const T& value) {
  if constexpr (is_ref<T>) {
    return {.object = &TypedRefAccess::untyped(value)};
  } else if constexpr (RefRange<T>) {
    return {
        .object = &value,
        .size = std::ranges::size(value),
        .element = [](const void* refs, std::size_t place) -> const UntypedRef& {
          return TypedRefAccess::untyped(std::ranges::data(*static_cast<const T*>(refs))[place]);
        }};
  } else {
    return {.object = std::addressof(value),
            .size = detail::encoded_size(value),
            .encode = [](const void* object, std::byte* to) {
              detail::encode(*static_cast<const T*>(object), to);
            }};
  }
}

template <class Result, class... Arguments>
Ref<Result> submit_typed(const Function& function, const CallOptions& options,
                         const Arguments&... arguments) {
  const std::array<TaskParameter, sizeof...(Arguments)> parameters{task_parameter(arguments)...};
  std::size_t result_size = 0;
  if constexpr (!std::is_void_v<Result>) {
    result_size = fixed_size<Result> != 0 ? fixed_size<Result> : std::dynamic_extent;
  }
  return TypedRefAccess::of<Result>(detail::submit(function, parameters, options, result_size));
}

}  // namespace detail

/// An immutable value of a lease: one that was put, or the result of a submitted call, which may
/// not have ended yet. It stays with the workers, and passing it to a call is both the dependency
/// and the data. Copies share it, and any thread may use them. It is freed once the last copy has
/// gone and the calls that need it have ended. To drop a Ref cancels nothing.
template <class T>
class Ref {
 public:
  using value_type = T;

  Ref() = default;

  /// False if it was made empty or moved from. Its other members then throw.
  [[nodiscard]] bool valid() const noexcept { return untyped_.valid(); }

  /// Waits, and fetches a copy. Throws Error: the first cause, if a call that it depends on has
  /// failed, and LeaseEnded once the lease has been released.
  T get() const {  // NOLINT(modernize-use-nodiscard): a caller may only want it to throw.
    if constexpr (std::is_void_v<T>) {
      untyped_.read([](std::span<const std::byte> /*none*/) {});
    } else {
      std::optional<T> value;
      untyped_.read(
          [&](std::span<const std::byte> bytes) { value.emplace(detail::decode<T>(bytes)); });
      return *std::move(value);
    }
  }

  /// Whether its call has ended, well or not. Never waits.
  [[nodiscard]] bool ready() const { return untyped_.ready(); }

  /// Waits at most this long, and says whether its call has ended.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> timeout) const {
    return untyped_.wait_for(timeout);
  }

 private:
  friend struct detail::TypedRefAccess;
  explicit Ref(detail::UntypedRef untyped) : untyped_(std::move(untyped)) {}

  detail::UntypedRef untyped_;
};

/// Waits until one of these Refs or Futures has ended, well or not, and returns its place. Throws
/// Error if there is none.
template <std::ranges::forward_range Range>
  requires std::is_lvalue_reference_v<std::ranges::range_reference_t<Range>>
std::size_t wait_any(Range&& calls) {
  if constexpr (detail::RefRange<Range>) {
    std::vector<const detail::UntypedRef*> refs;
    for (const auto& ref : calls) refs.push_back(&detail::TypedRefAccess::untyped(ref));
    return detail::wait_for_any(refs);
  } else {
    std::vector<Future*> futures;
    for (Future& future : calls) futures.push_back(&future);
    return detail::wait_for_any(futures);
  }
}

/// Waits until all these Refs or Futures have ended. It is `get` that throws a failure.
template <std::ranges::input_range Range>
void wait_all(Range&& calls) {
  for (auto&& call : calls) {
    static_cast<void>(call.wait_for(std::chrono::duration<double>::max()));
  }
}

}  // namespace rfaas
