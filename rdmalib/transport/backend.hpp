#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/clock.hpp"
#include "rdmalib/transport/cards.hpp"
#include "rdmalib/transport/devices.hpp"
#include "rdmalib/transport/settings.hpp"

/// All that code outside a back end's folder may know of it, short of connecting. None of this
/// links rdma-core, so a process that spawns others may use it.
namespace rdmalib {

/// A line of `rfaas doctor`.
struct Finding {
  enum class Status : std::uint8_t {
    Ok,
    Warning,  ///< Calls work, though not as well as they could.
    Broken
  };

  std::string check;
  Status status = Status::Ok;
  std::string detail;
  std::string advice{};  ///< How to fix it.
};
using Findings = std::vector<Finding>;

/// An entry that `rfaas devices` adds to those for the machine's addresses.
struct NamedDevice {
  std::string name;
  std::string ip_address;  ///< Empty if it has none of its own.
  Settings settings;       ///< Those that select it.
};

struct Backend {
  /// What a client and a node must have in common to use it.
  enum class Needs : std::uint8_t {
    SameHost,
    MatchingCards,
    MatchingCardsUnlessNamed,  ///< A program that names it may do without.
    Nothing
  };

  TransportKind kind;
  std::string_view name;
  Needs needs;
  unsigned rank;  ///< Among routes that are equally fast, the lower is tried first.
  std::vector<Setting> settings{};

  bool slow_to_connect = false;  ///< It takes milliseconds, many of them spent waiting.
  bool pins_memory = false;
  std::size_t descriptors = 6;  ///< That a client needs for a worker with a process to itself.

  // What an executor needs of the outside in a sandbox.
  std::vector<std::string_view> variables{};     ///< How their names start.
  std::vector<std::string_view> device_files{};  ///< Names in /dev, but for a number at the end.
  std::string_view module{};                     ///< A file beside the executor.

  /// The cards that it drives, each with its obstacle if it has one. Opens no device.
  Cards (*cards)(const Host& host, const Settings& settings) = nullptr;

  /// These may be slow. To be unusable is a fault only if the back end is `needed`.
  Findings (*examine)(const Host& host, const Settings& settings, bool needed) = nullptr;
  std::vector<NamedDevice> (*devices)(const Host& host) = nullptr;

  /// Whether any of its settings is among these.
  [[nodiscard]] bool is_set_up_by(const Settings& given) const;
};

/// In the order of their numbers.
std::span<const Backend> backends();

/// Null if there is none.
const Backend* find_backend(TransportKind kind);

/// "shm, tcp, verbs or fabric"
std::string backend_names();

/// The cards of all back ends. If one has the IP `address`, the user has chosen it, and the others
/// get that as their obstacle.
Cards find_cards(const Host& host, const Settings& settings, std::string_view address = {});

/// The same for this machine, read again once the last answer is a moment old. Thread-safe.
Cards local_cards(const Settings& settings, const std::string& address = {});

#define RFAAS_DECLARE_BACKEND(folder) \
  namespace folder {                  \
  Backend backend();                  \
  }
RFAAS_FOR_EACH_BACKEND(RFAAS_DECLARE_BACKEND)
#undef RFAAS_DECLARE_BACKEND

}  // namespace rdmalib
