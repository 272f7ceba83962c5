// Files, and words from a command line or an HTTP request.

#include <fmt/core.h>

#include <stdexcept>

#include "base/os/kernel_files.hpp"
#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/control/keyring.hpp"
#include "common/reports/cluster_reports.hpp"
#include "common/settings/benchmark.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executor_manager.hpp"
#include "common/settings/executors_database.hpp"
#include "common/settings/json.hpp"
#include "common/settings/resource_manager.hpp"
#include "server/executor_manager/cluster/journal.hpp"
#include "server/executor_manager/machine.hpp"
#include "server/resource_manager/http_api.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::fuzz {
namespace {

using namespace settings;
namespace fs = std::filesystem;

const test::TemporaryFolder& folder() {
  static const test::TemporaryFolder instance;
  return instance;
}

/// A new file each time: some file systems write one that is overwritten to the disk at once.
fs::path file_of(std::string_view content, std::string_view name = "input") {
  fs::remove(folder() / name);
  fs::path file = folder().write(name, content);
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  return file;
}

// --- Settings.

std::string written(const JsonValue& value) {
  if (value.kind == JsonValue::Kind::Text) return json_string(value.text);
  const bool object = value.kind == JsonValue::Kind::Object;
  if (!object && value.kind != JsonValue::Kind::List) return value.text;
  std::string members;
  for (const JsonValue& child : value.children) {
    members += (object ? json_string(child.key) + ":" : "") + written(child) + ",";
  }
  return object ? "{" + members + "}" : "[" + members + "]";
}

bool json(Bytes input) {
  std::string text;
  if (!passes(ErrorCode::InvalidSettings, [&] { text = written(parse_json(as_text(input))); })) {
    return false;
  }
  require(written(parse_json("\xEF\xBB\xBF/* \" */" + text + "\r\n# ]")) == text,
          "a mark, comments and trailing commas change nothing");
  return true;
}

template <auto Load>
bool settings_file(Bytes input) {
  return passes(ErrorCode::InvalidSettings, [&] { Load(file_of(as_text(input))); });
}

template <auto Load, auto Format>
bool database(Bytes input) {
  decltype(Load({})) entries;
  if (!passes(ErrorCode::InvalidSettings, [&] { entries = Load(file_of(as_text(input))); })) {
    return false;
  }
  require(Load(file_of(Format(entries))) == entries, "a database survives a round trip");
  return true;
}

bool added_node(Bytes input) {
  std::vector<ExecutorEntry> entries;
  if (!passes(ErrorCode::InvalidSettings,
              [&] { entries.push_back(parse_added_node("node", as_text(input))); })) {
    return false;
  }
  require(load_executors_database(file_of(format_executors_database(entries))) == entries,
          "a node that was added can be saved and loaded");
  return true;
}

// --- What the servers store.

bool key_file(Bytes input) {
  return passes(ErrorCode::InvalidSettings, [&] {
    require(!control::read_key_file(file_of(as_text(input))).identity.empty(), "a key has a name");
  });
}

bool tenants(Bytes input) {
  static const control::Keyring keyring(folder() / "key");
  file_of(as_text(input), "key.tenants");
  std::vector<control::Tenant> listed;
  passes(ErrorCode::InvalidSettings, [&] { listed = keyring.tenants(); });
  for (const control::Tenant& tenant : listed) {
    require(control::tenant_of(tenant.identity()) == tenant.name, "a name is unambiguous");
    require(tenant.name != control::owner_identity, "no tenant passes for the owner");
  }
  return !listed.empty();
}

bool journal(Bytes input) {
  file_of(as_text(input), "input.journal");
  std::size_t count = 0;
  passes(ErrorCode::ProtocolError, [&] {
    cluster::Journal::adopt_orphans(folder().path(), [&](auto entries) { count = entries.size(); });
  });
  require(count <= input.size() / 8, "each entry has its size and checksum");
  return count > 0;
}

// --- Words.

bool size(Bytes input) {
  std::uint64_t bytes = 0;
  try {
    bytes = base::parse_size(as_text(input));
  } catch (const std::invalid_argument& error) {
    require(std::string_view(error.what()).find('\n') == std::string_view::npos,
            "a complaint stays on one line");
    return false;
  }
  require(base::parse_size(std::to_string(bytes)) == bytes &&
              base::parse_size(fmt::format("{:#x}", bytes)) == bytes,
          "a size survives a round trip");
  return true;
}

bool address(Bytes input) {
  Address parsed;
  if (!passes(ErrorCode::InvalidArgument, [&] { parsed = parse_address(as_text(input)); })) {
    return false;
  }
  require(parse_address(to_string(parsed)) == parsed, "an address survives a round trip");
  return true;
}

bool timestamp(Bytes input) {
  wire::Timestamp parsed{};
  if (!passes(ErrorCode::InvalidArgument,
              [&] { parsed = reports::parse_time(std::string(as_text(input))); })) {
    return false;
  }
  require(reports::parse_time(reports::format_time(parsed)) == parsed,
          "a time survives a round trip");
  return true;
}

bool hexadecimal(Bytes input) {
  std::vector<std::byte> bytes(input.size() / 2);
  if (!control::from_hex(as_text(input), bytes)) return false;
  require(std::ranges::equal(control::to_hex(bytes), as_text(input), {}, {},
                             [](unsigned char digit) { return std::tolower(digit); }),
          "digits survive a round trip");
  return true;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text)
    result += fmt::format("%{:02x}", static_cast<unsigned char>(letter));
  return result;
}

bool http_target(Bytes input) {
  cluster::RequestTarget target;
  passes(ErrorCode::InvalidArgument, [&] { target = cluster::parse_target(as_text(input)); });
  std::string again = target.path + "?";
  for (const auto& [name, value] : target.parameters) {
    again += escaped(name) + "=" + escaped(value) + "&";
  }
  require(cluster::parse_target(again).parameters == target.parameters,
          "parameters survive a round trip");
  return !target.parameters.empty();
}

/// Only the kernel writes these, so a few ranges will do: each may stand for thousands of CPUs.
bool cpu_list(Bytes input) {
  const std::vector<std::uint32_t> cpus = base::parse_cpu_list(as_text(take(input, 32)));
  require(std::ranges::all_of(cpus, [](std::uint32_t cpu) { return cpu < 8192; }),
          "a CPU fits an affinity mask");
  return !cpus.empty();
}

}  // namespace

std::vector<Decoder> text_decoders() {
  return {{"settings", "json", json},
          {"settings", "benchmark", settings_file<load_benchmark_settings>},
          {"settings", "executor_manager", settings_file<load_executor_manager_settings>},
          {"settings", "resource_manager", settings_file<load_resource_manager_settings>},
          {"settings", "device_database", database<load_device_database, format_device_database>},
          {"settings", "executors_database",
           database<load_executors_database, format_executors_database>},
          {"settings", "added_node", added_node},
          {"stored", "key_file", key_file},
          {"stored", "tenants", tenants},
          {"stored", "journal", journal},
          {"words", "size", size},
          {"words", "address", address},
          {"words", "timestamp", timestamp},
          {"words", "hexadecimal", hexadecimal},
          {"words", "http_target", http_target},
          {"words", "cpu_list", cpu_list}};
}

}  // namespace rfaas::fuzz
