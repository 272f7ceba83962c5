#include "rfaaslib/c/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "common/settings/spelling.hpp"

namespace rfaas::c {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorCode::InvalidArgument, reason);
}

/// The caller's struct may be shorter than ours, or longer if all that we do not know is zero.
template <class Options>
Options read_struct(const Options* given, const char* type) {
  constexpr std::size_t member = 8;
  constexpr std::size_t largest = 1024;  // Anything more is a size that was never set.
  Options options{};
  if (given == nullptr) return options;
  const auto* bytes = reinterpret_cast<const char*>(given);
  std::size_t size = 0;
  std::memcpy(&size, bytes, sizeof size);
  if (size == 0 || size % member != 0 || size > largest) {
    refuse(fmt::format("size is {}: set it to sizeof({})", size, type));
  }
  const std::size_t known = std::min(size, sizeof options);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    refuse(fmt::format("{} sets a member that rFaaS {} does not have", type, RFAAS_VERSION));
  }
  std::memcpy(&options, bytes, known);
  return options;
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

unsigned count_of(std::uint64_t number, const char* name) {
  constexpr unsigned most = std::numeric_limits<unsigned>::max();
  if (number > most) refuse(fmt::format("{} is at most {}, not {}", name, most, number));
  return static_cast<unsigned>(number);
}

bool flag_of(std::uint64_t number, const char* name) {
  if (number > 1) refuse(fmt::format("{} is 0 or 1, not {}", name, number));
  return number == 1;
}

/// Rounded up, so that a short time does not become none. A century stands for any longer one.
std::chrono::milliseconds milliseconds_of(double time, const char* name) {
  const std::chrono::duration<double> century = std::chrono::years(100);
  return std::chrono::ceil<std::chrono::milliseconds>(std::min(seconds(time, name), century));
}

template <class Item>
std::vector<Item> list_of(const char* const* texts) {
  std::vector<Item> items;
  for (; texts != nullptr && *texts != nullptr; ++texts) items.emplace_back(*texts);
  return items;
}

std::map<std::string, std::string> pairs_of(const char* const* texts, const char* name) {
  std::map<std::string, std::string> pairs;
  for (const std::string& text : list_of<std::string>(texts)) {
    const std::size_t sign = text.find('=');
    if (sign == std::string::npos) {
      refuse(fmt::format("{} takes NAME=VALUE, not {}", name, settings::shown(text)));
    }
    pairs[text.substr(0, sign)] = text.substr(sign + 1);
  }
  return pairs;
}

}  // namespace

std::chrono::duration<double> seconds(double time, const char* name) {
  if (std::isnan(time) || time < 0) {
    refuse(fmt::format("{} is 0 or more seconds, not {}", name, time));
  }
  return std::chrono::duration<double>(time);
}

Client make_client(const rfaas_client_options* given) {
  const auto from = read_struct(given, "rfaas_client_options");
  ClientOptions options;
  options.key_file = text_of(from.key_file);
  if (from.peer_timeout != 0) {
    options.peer_timeout = milliseconds_of(from.peer_timeout, "peer_timeout");
  }
  options.source_address = text_of(from.source_address);
  options.local_cores = count_of(from.local_cores, "local_cores");
  options.local_memory_mib = from.local_memory_mib;
  options.transport_settings = pairs_of(from.transport_settings, "transport_settings");
  if (from.log != nullptr) {
    options.log = [log = from.log, context = from.log_context](LogLevel level,
                                                               std::string_view line) {
      log(context, static_cast<int>(level), std::string(line).c_str());
    };
  }

  if (from.resource_manager != nullptr && from.executors_database != nullptr) {
    refuse("set either resource_manager or executors_database, not both");
  }
  if (from.resource_manager != nullptr) return Client::connect(from.resource_manager, options);
  if (from.executors_database != nullptr) {
    return Client::from_database(from.executors_database, options);
  }
  return Client::from_environment(options);
}

LeaseOptions lease_options(const rfaas_lease_options* given) {
  const auto from = read_struct(given, "rfaas_lease_options");
  if (from.library == nullptr) refuse("set library to the path of the functions' shared library");
  LeaseOptions options;
  options.library = from.library;
  if (from.cores != 0) options.cores = count_of(from.cores, "cores");
  options.memory_mib = from.memory_mib;
  if (from.transport != nullptr) options.transport = parse_transport(from.transport);
  options.pin_threads = flag_of(from.pin_threads, "pin_threads");
  options.process_per_worker = flag_of(from.process_per_worker, "process_per_worker");
  if (flag_of(from.has_hot_timeout, "has_hot_timeout")) {
    options.hot_timeout =
        from.hot_timeout == -1 ? always_hot : milliseconds_of(from.hot_timeout, "hot_timeout");
  } else if (from.hot_timeout != 0) {
    refuse("hot_timeout is set: set has_hot_timeout to 1 too");
  }
  options.min_cores = count_of(from.min_cores, "min_cores");
  options.wait = milliseconds_of(from.wait, "wait");
  if (from.load_timeout != 0) {
    options.load_timeout = milliseconds_of(from.load_timeout, "load_timeout");
  }
  options.name = text_of(from.name);
  options.files = list_of<std::filesystem::path>(from.files);
  options.environment = pairs_of(from.environment, "environment");
  options.working_folder = text_of(from.working_folder);
  if (from.cores_per_worker != 0) {
    options.cores_per_worker = count_of(from.cores_per_worker, "cores_per_worker");
  }
  options.wrapper = list_of<std::string>(from.wrapper);
  return options;
}

CallOptions call_options(const rfaas_call_options* given) {
  CallOptions options;
  if (given == nullptr) return options;
  const auto from = read_struct(given, "rfaas_call_options");
  if (from.timeout != 0) options.timeout = seconds(from.timeout, "timeout");
  options.retries = count_of(from.retries, "retries");
  if (flag_of(from.has_worker, "has_worker")) {
    options.worker = count_of(from.worker, "worker");
  } else if (from.worker != 0) {
    refuse("worker is set: set has_worker to 1 too");
  }
  return options;
}

}  // namespace rfaas::c
