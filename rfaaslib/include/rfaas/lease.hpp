#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rdmalib/memory_pool.hpp"
#include "rfaas/call.hpp"
#include "rfaas/typed_function.hpp"

namespace rfaas {

namespace detail {
class LeaseState;
}

/// Auto picks shared memory on the same host, then the fastest card that both hosts have, then TCP.
/// A card is driven by verbs, or if it is Slingshot or EFA by libfabric. A named transport never
/// falls back to another.
enum class Transport : std::uint8_t { Auto, Shm, Tcp, Verbs, Fabric };

/// "auto", "shm", "tcp", "verbs" or "fabric".
RFAAS_API std::string_view to_string(Transport transport);

/// The reverse. Throws Error for any other name.
RFAAS_API Transport parse_transport(std::string_view name);

inline constexpr std::chrono::milliseconds always_hot{-1};

struct LeaseOptions {
  /// The shared library that holds the functions. It is sent to the nodes with those of its
  /// dependencies that they lack, and never loaded here.
  std::filesystem::path library{};

  /// One worker runs on each, unless `cores_per_worker` says otherwise.
  unsigned cores = 1;

  /// For the whole lease. 0 asks for the cores' fair share of each node's memory.
  std::uint64_t memory_mib = 0;

  Transport transport = Transport::Auto;

  /// How long a worker spins after a call before it sleeps: 0 for never, or `always_hot`.
  std::chrono::milliseconds hot_timeout{100};

  /// Binds each worker to a core of its own.
  bool pin_threads = false;

  /// Gives each worker a process, for code that is not thread-safe or must fail alone.
  bool process_per_worker = false;

  /// Accepts as few cores as this if `cores` are not free. 0 means all or nothing.
  unsigned min_cores = 0;

  /// How long to wait for cores to become free.
  std::chrono::milliseconds wait{0};

  /// How long an executor may take to load the library.
  std::chrono::milliseconds load_timeout{30'000};

  /// Shown by `rfaas status` and `rfaas usage`. By default the program's name.
  std::string name{};

  /// Files and folders that travel with the library. They are read-only, and appear under their own
  /// names in the scratch folder and in the folder that $RFAAS_FILES names.
  std::vector<std::filesystem::path> files{};

  /// Variables for the functions, which get none of this program's otherwise.
  std::map<std::string, std::string> environment{};

  /// A folder that the nodes can see, to work in instead of the scratch folder.
  std::filesystem::path working_folder{};

  /// For threaded functions. `cores` and `min_cores` must be multiples of it.
  unsigned cores_per_worker = 1;

  /// A command to run each executor under, such as {"valgrind"}.
  std::vector<std::string> wrapper{};
};

/// Where the time to get a lease went. The steps overlap, so where one part ends and the next
/// begins may change between releases.
struct StartupTimes {
  std::chrono::nanoseconds connect{};        ///< Reaching and authenticating with the managers.
  std::chrono::nanoseconds submit{};         ///< Getting the cores, and sending the library.
  std::chrono::nanoseconds spawn_connect{};  ///< Starting executors, which load the library.
  std::chrono::nanoseconds initialize{};     ///< Connecting to the workers.
};

/// What a lease used, summed over its nodes.
struct Usage {
  std::chrono::nanoseconds core_time{};  ///< Cores times the time that they were held.
  std::chrono::nanoseconds cpu_time{};   ///< From the operating system.
  std::uint64_t peak_memory_bytes = 0;   ///< From the operating system.
  std::uint64_t calls = 0;
  std::chrono::nanoseconds function_time{};
  std::chrono::nanoseconds hot_polling_time{};
};

/// Cores with a library loaded. Safe to use from several threads, and may outlive its Client.
/// An executor that ends is replaced, on another node if need be; its workers' state starts empty.
class Lease {
 public:
  RFAAS_API Lease(Lease&& other) noexcept;
  RFAAS_API Lease& operator=(Lease&& other) noexcept;
  RFAAS_API ~Lease();  ///< Releases it.

  /// Throws Error, with the names that the library does define, if this is not one of them.
  [[nodiscard]] RFAAS_API Function function(std::string_view name) const&;

  /// The lease would end with the statement, and the function with it.
  void function(std::string_view name) const&& = delete;

  /// A typed function, as in function<decltype(scale)>("scale"). Also throws Error, with both
  /// signatures, if its types in the library are others.
  template <class Signature>
  [[nodiscard]] TypedFunction<Signature> function(std::string_view name) const& {
    const Function found = function(name);
    detail::TypedAccess::check_signature(found, detail::signature_text<Signature>);
    return {found, {}};
  }
  template <class Signature>
  void function(std::string_view name) const&& = delete;

  /// Copies a value into the client's pool, from where it goes to each node that comes to need it,
  /// once. Throws Error if it would not fit the lease's memory.
  template <class T>
  [[nodiscard]] Ref<detail::Owned<T>> put(const T& value) const {
    static_assert(!detail::is_ref<T> && !detail::RefRange<T>, "a Ref cannot be put");
    return detail::TypedRefAccess::of<detail::Owned<T>>(
        detail::put(*this, detail::task_parameter(value)));
  }

  /// The same for a value that is moved in, whose own memory is freed at once.
  template <class T>
    requires(!std::is_reference_v<T>)
  [[nodiscard]] Ref<detail::Owned<std::remove_const_t<T>>> put(T&& value) const {
    const T taken = std::forward<T>(value);
    return put(taken);
  }

  /// Has `callback` set up the state of each worker: now, and whenever one restarts or is added.
  /// It runs on a thread of its own. Meanwhile only its calls reach that worker, and those that
  /// name no worker go there. If it throws, calls with `needs_state` fail on that worker.
  ///
  /// Returns when it has run for every worker, and throws what it threw first. It replaces any
  /// earlier callback, and an empty one only does that. What it uses must last until then, or until
  /// the lease is released.
  RFAAS_API void on_worker_start(std::function<void(unsigned worker)> callback);

  [[nodiscard]] RFAAS_API std::vector<std::string> function_names() const;

  /// The same, unless the lease has several cores per worker.
  [[nodiscard]] RFAAS_API unsigned cores() const;
  [[nodiscard]] RFAAS_API unsigned workers() const;

  /// How a worker is reached, and on which node it runs.
  [[nodiscard]] RFAAS_API Transport transport(unsigned worker = 0) const;
  [[nodiscard]] RFAAS_API std::string node(unsigned worker = 0) const;

  [[nodiscard]] RFAAS_API StartupTimes startup_times() const;

  /// The client's pool.
  [[nodiscard]] RFAAS_API rdmalib::MemoryPool pool() const;

  /// Adds workers after the last, or gives the last ones back once their calls have ended.
  /// If it throws, the lease is as it was.
  RFAAS_API void resize(unsigned cores);

  /// Ends pending calls with ErrorCode::LeaseEnded, as it does all later ones, and gives the cores
  /// back. Calling it again returns the same figures.
  RFAAS_API Usage release();

 private:
  friend class Client;
  friend struct detail::RefAccess;
  explicit Lease(std::shared_ptr<detail::LeaseState> state);
  [[nodiscard]] detail::LeaseState& state() const;

  std::shared_ptr<detail::LeaseState> state_;
};

}  // namespace rfaas
