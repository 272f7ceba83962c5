#include "common/settings/executors_database.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "common/settings/address.hpp"
#include "common/settings/section.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::settings {
namespace {

ExecutorEntry read_entry(const Section& section, std::string node, const std::string& address_key) {
  section.require({address_key, "port", "cores", "memory"});
  return {.node = std::move(node),
          .address = section.host(address_key).value_or(std::string(loopback)),
          .port = section.integer<std::uint16_t>("port", 1).value_or(0),
          .cores = section.integer<std::uint32_t>("cores", 0, max_node_cores).value_or(0),
          .memory_mib = section.integer<std::uint64_t>("memory", 0, max_memory_mib).value_or(0)};
}

}  // namespace

std::vector<ExecutorEntry> load_executors_database(const std::filesystem::path& file) {
  const Section top = Section::load(file, {"executors"});
  top.require({"executors"});
  std::vector<ExecutorEntry> entries;
  std::set<std::string> names;
  std::map<std::string, std::string> names_by_address;
  for (const Section& section :
       top.list("executors", {"node", "address", "port", "cores", "memory"})) {
    const std::string node = section.text("node").value_or("");
    if (!is_node_name(node)) section.fail("node", "must be a name of 1 to 255 printable bytes");
    if (!names.insert(node).second) {
      section.fail("node", shown(node) + " is listed twice; remove or rename one of the two");
    }
    const ExecutorEntry& entry = entries.emplace_back(read_entry(section, node, "address"));
    const auto [first, fresh] =
        names_by_address.emplace(to_string(Address{entry.address, entry.port}), node);
    if (!fresh) {
      section.fail("address", fmt::format("and port, {}, are also those of {}; list each node once",
                                          first->first, shown(first->second)));
    }
  }
  return entries;
}

std::string format_executors_database(std::span<const ExecutorEntry> entries) {
  std::string text = "{\n  \"executors\": [";
  for (const ExecutorEntry& entry : entries) {
    text +=
        fmt::format(R"({}    {{"node": {}, "address": {}, "port": {}, "cores": {}, "memory": {}}})",
                    &entry == entries.data() ? "\n" : ",\n", json_string(entry.node),
                    json_string(entry.address), entry.port, entry.cores, entry.memory_mib);
  }
  return text + "\n  ]\n}\n";
}

ExecutorEntry parse_added_node(std::string node, std::string_view body) {
  return read_entry(Section::parse(body, "the body", {"ip_address", "port", "cores", "memory"}),
                    std::move(node), "ip_address");
}

}  // namespace rfaas::settings
