// RFAAS_TRACE writes a timeline of the calls.

#include <cstdlib>

#include "common/settings/json.hpp"
#include "tests/application/site.hpp"

namespace rfaas::test {
namespace {

using Event = std::map<std::string, std::string>;

/// The members of each event, with those of its arguments among them.
std::vector<Event> events_in(const std::string& file) {
  std::vector<Event> events;
  const settings::JsonValue trace = settings::parse_json(read_file(file));
  for (const settings::JsonValue& event : trace.children.at(1).children) {
    Event& members = events.emplace_back();
    for (const settings::JsonValue& member : event.children) {
      members[member.key] = member.text;
      for (const settings::JsonValue& inner : member.children)
        members["args." + inner.key] = inner.text;
    }
  }
  return events;
}

class Tracing {
 public:
  explicit Tracing(const std::string& file) { ::setenv("RFAAS_TRACE", file.c_str(), 1); }
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing() { ::unsetenv("RFAAS_TRACE"); }
};

TEST_P(PlainNode, ATraceHasARowForEachWorkerAndEachCallsWaitingTransferAndRunning) {
  client();
  const Tracing tracing(user / "trace.json");
  {
    const Lease lease = this->lease({.cores = 2, .name = "a \"quoted\" name"});
    const std::vector<std::string> inputs(6, "sleep 0.02");
    std::vector<std::string> outputs(6, std::string(65'536, ' '));
    lease.function("shell").map(inputs, outputs);
    call(lease, "process_id");
    EXPECT_TRUE(fails_with([&] { call(lease, "crash"); }, ErrorCode::FunctionCrashed));
  }
  std::map<std::string, int> counts;
  std::map<std::string, double> row_ends;
  for (Event& event : events_in(user / "trace.json")) {
    ++counts[event["ph"] + " " + event["cat"] + event["args.name"] + event["args.error"]];
    if (event["ph"] != "X") continue;
    EXPECT_GE(std::stod(event["ts"]) + 0.01, row_ends[event["tid"]]);
    row_ends[event["tid"]] = std::stod(event["ts"]) + std::stod(event["dur"]);
    if (event["name"] == "shell") {
      EXPECT_GE(std::stod(event["dur"]), 20'000);
    }
  }
  EXPECT_EQ(counts["M a \"quoted\" name"], 1);
  EXPECT_GE(counts["M worker 1 on n1"], 1);
  EXPECT_EQ(row_ends.size(), 2);
  EXPECT_EQ(counts["X running"], 7);
  EXPECT_EQ(counts["X unansweredFunctionCrashed"], 1);
  EXPECT_GE(counts["X transfer"], 2);
  EXPECT_EQ(counts["e waiting"], 8);
}

TEST_P(PlainNode, ATraceThatCannotBeWrittenIsAnErrorAtTheLease) {
  client();
  const Tracing tracing(user / "absent/trace.json");
  EXPECT_TRUE(
      fails_with([&] { lease(); }, ErrorCode::SystemError, {"RFAAS_TRACE", "No such file"}));
}

}  // namespace
}  // namespace rfaas::test
