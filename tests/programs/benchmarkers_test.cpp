#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>

#include "benchmarks/support/cores.hpp"
#include "common/settings/address.hpp"
#include "common/settings/json.hpp"
#include "tests/programs/expectations.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::test {
namespace {

using Fields = std::map<std::string, std::string>;
using Rows = std::vector<std::vector<std::int64_t>>;

/// What a benchmarker prints with --json.
Fields report_of(Words words, const ProcessOptions& options = {}) {
  words.emplace_back("--json");
  Fields fields;
  const settings::JsonValue object = settings::parse_json(output_of(run(words, options)));
  for (const auto& member : object.children) fields[member.key] = member.text;
  return fields;
}

/// The rows without their ids, which must count up from 0.
Rows read_csv(const std::string& file, const std::string& header) {
  std::istringstream lines(read_file(file));
  std::string line;
  std::getline(lines, line);
  EXPECT_EQ(line, header);
  Rows rows;
  while (std::getline(lines, line)) {
    EXPECT_EQ(line.find_first_not_of("0123456789,"), std::string::npos) << line;
    EXPECT_EQ(std::ranges::count(line, ','), std::ranges::count(header, ',')) << line;
    std::istringstream cells(line);
    std::string cell;
    std::getline(cells, cell, ',');
    EXPECT_EQ(cell, std::to_string(rows.size()));
    auto& row = rows.emplace_back();
    while (std::getline(cells, cell, ',')) row.push_back(std::stoll(cell));
  }
  return rows;
}

TEST(Benchmarkers, PrintTheFiguresOfTheTimesThatTheyWrite) {
  const TemporaryFolder folder;
  for (Words words : {command("warm_benchmarker", {"--hot-timeout", "-1"}),
                      command("warm_benchmarker", {"--hot-timeout", "0"}),
                      command("warm_benchmarker", {"--in-flight", "50"}),
                      command("parallel_invocations", {"--cores", "1"})}) {
    SCOPED_TRACE(words.at(1) + ' ' + words.at(2));
    words.insert(words.end(),
                 {"--repetitions", "200", "-s", "4k", "--output-stats", folder / "csv"});
    Fields report = report_of(words);
    EXPECT_EQ(report["transport"], "shm");
    EXPECT_EQ(report["size"], "4096");
    EXPECT_EQ(report["repetitions"], "200");
    EXPECT_GT(std::stod(report["calls_per_second"]), 0);

    Rows rows = read_csv(folder / "csv", "id,time");
    ASSERT_EQ(rows.size(), 200U);
    std::ranges::sort(rows);
    EXPECT_GT(rows.front().at(0), 0);
    EXPECT_NEAR(std::stod(report["median_us"]) * 1000, static_cast<double>(rows[99].at(0)), 0.5);
    EXPECT_NEAR(std::stod(report["p99_us"]) * 1000, static_cast<double>(rows[197].at(0)), 0.5);
  }
}

TEST(Benchmarkers, SplitAColdStartIntoPartsThatFitInIt) {
  const TemporaryFolder folder;
  Fields report =
      report_of(command("cold_benchmarker", {"--repetitions", "3", "--pause", "1", "--cores", "1",
                                             "--output-stats", folder / "csv"}));
  const Rows rows = read_csv(folder / "csv", "id,connect,submit,spawn_connect,initialize,execute");
  ASSERT_EQ(rows.size(), 3U);
  for (const auto& row : rows) {
    double total = 0;
    for (const std::int64_t part : row) total += static_cast<double>(part);
    EXPECT_GT(row.back(), 0);
    EXPECT_LE(total, std::stod(report["max_us"]) * 1000 + 0.5);
  }
}

TEST(Benchmarkers, SayHowOftenTheWorkerSlept) {
  Fields report =
      report_of(command("warm_benchmarker", {"--hot-timeout", "0", "--repetitions", "200"}));
  EXPECT_GT(std::stod(report.at("sleeps_per_call")), 0);
}

TEST(Benchmarkers, GiveEachCallTheDeadlineAskedFor) {
  expect_failure(run(command("warm_benchmarker", {"--functions", library("misbehaving"), "--name",
                                                  "loops", "--timeout", "0.05"})),
                 1, "timed out");
}

TEST(Benchmarkers, CheckEverySampleFunction) {
  for (const char* name : {"empty", "echo", "noop", "square", "reverse"}) {
    for (const char* size : {"0", "8", "100000"}) {
      Fields report =
          report_of(command("warm_benchmarker", {"--name", name, "-s", size, "--repetitions", "5",
                                                 "--transport", "tcp"}));
      EXPECT_EQ(report["checked"], "true") << name << ' ' << size;
      EXPECT_EQ(report["transport"], "tcp");
    }
  }
}

TEST(Benchmarkers, FailOnAWrongResultInTheMiddleOfARun) {
  const TemporaryFolder folder;
  std::filesystem::copy(library("impostor"), folder / "libfunctions.so");
  for (const char* in_flight : {"1", "4"}) {
    expect_failure(
        run(command("warm_benchmarker", {"--functions", folder / "libfunctions.so", "--repetitions",
                                         "50", "--in-flight", in_flight})),
        1, "wrong result");
  }
}

TEST(Benchmarkers, SayThatTheyDidNotCheckAnUnknownFunction) {
  const Words words = command("warm_benchmarker", {"--functions", library("helpful"), "--name",
                                                   "sum", "--repetitions", "5"});
  EXPECT_EQ(report_of(words)["checked"], "false");
}

TEST(Benchmarkers, RefuseBadValues) {
  for (const Words& flags : {Words{"--size", "big"}, Words{"--repetitions", "0"},
                             Words{"--hot-timeout", "-2"}, Words{"--in-flight", "0"}}) {
    expect_failure(run(command("warm_benchmarker", flags)), 2, flags.front());
  }
  const TemporaryFolder folder;
  expect_failure(run(command("cold_benchmarker", {"-c", folder / "gone.json"})), 1, "gone.json");
  expect_failure(run(command("cold_benchmarker", {"--output-stats", folder / "no/csv"})), 1,
                 "no/csv");
  expect_failure(run(command("warm_benchmarker", {"--max-output", "4"})), 1, "--max-output 8");
}

TEST(Benchmarkers, ShowProgressOnlyOnATerminal) {
  const Words words = command("warm_benchmarker", {"--repetitions", "10"});
  EXPECT_EQ(run(words).errors, "");
  const std::string on_terminal = R"sh(SHELL=$BASH script -qec "$(printf '%q ' "$@")" /dev/null)sh";
  EXPECT_PRED2(has, output_of(run(in_shell(on_terminal, words))), "calls [");
}

TEST(Benchmarkers, PinTheClientAndItsWorkerApartInGuest) {
  const Process client(
      command("warm_benchmarker", {"--pin", "--hot-timeout", "0", "--repetitions", "2000000"}));
  const auto only_on = [](pid_t process, unsigned core) {
    cpu_set_t cores{};
    return ::sched_getaffinity(process, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1 &&
           CPU_ISSET(core, &cores);
  };
  EXPECT_TRUE(eventually([&] {
    const std::vector<pid_t> others = descendants(client.id());
    return only_on(client.id(), 0) && others.size() >= 2 &&
           std::ranges::all_of(others, [&](pid_t other) { return only_on(other, 1); });
  })) << client.errors();
}

TEST(Demo, ChecksRealFunctionsAndPrintsEachLatency) {
  const std::string output = output_of(run(command("rfaas_demo", {library("functions")})));
  for (const char* part :
       {"Transport: shm", "calls in microseconds", "ok  square", "\ncold ", "\nwarm ", "\nhot "}) {
    EXPECT_PRED2(has, output, part);
  }
}

/// A node and a client that are set up by files with all of the original's keys and no others.
class OriginalFiles : public testing::Test {
 protected:
  void start_node(const std::string& address) {
    const std::string devices = fmt::format(
        R"({{"devices": [{{"name": "card", "ip_address": "{}", "port": 0, "max_inline_data": 128,
                          "default_receive_buffer_size": 32}}]}})",
        address);
    folder_.write("client_devices.json", devices);
    folder_.write("server_devices.json", devices);
    folder_.write("executor_manager.json", R"({
      "config": {"rdma_device": "card", "rdma_device_port": 0, "node_name": "node1",
                 "resource_manager_address": "", "resource_manager_port": 0,
                 "resource_manager_secret": 0, "rdma-sleep": true},
      "executor": {"use_docker": false, "repetitions": 10, "warmup_iters": 0, "pin_threads": false}})");
    folder_.write("benchmark.json", R"({
      "config": {"rdma_device": "card", "rdma_device_port": 10005, "resource_manager_address": "",
                 "resource_manager_port": 0},
      "benchmark": {"memory": 256, "pin_threads": false, "repetitions": 30, "warmup_repetitions": 3,
                    "numcores": 1, "hot_timeout": -1}})");
    std::filesystem::copy(library("functions"), folder_.path());

    node_.emplace(in_folder("executor_manager",
                            "-c executor_manager.json --device-database server_devices.json "
                            "--skip-resource-manager"),
                  shared_home());
    const settings::Address listening =
        settings::parse_address(node_->wait_for_line("listening on "));
    EXPECT_EQ(listening.host, address);
    folder_.write("executors_database.json",
                  fmt::format(R"({{"executors": [{{"node": "node1", "address": "{}", "port": {},
                                                 "cores": 2, "memory": 1024}}]}})",
                              address, listening.port));
  }

  Fields benchmark(std::string_view name, const std::string& more_flags) const {
    return report_of(
        in_folder(
            name,
            "--config benchmark.json --device-database client_devices.json --name empty "
            "--functions libfunctions.so --executors-database executors_database.json -s 0xFFF " +
                more_flags),
        shared_home());
  }

  void expect_every_benchmarker_to_run(const std::string& transport) const {
    const std::string flag = "--transport " + transport;
    Fields warm = benchmark("warm_benchmarker", flag);
    EXPECT_EQ(warm["transport"], transport);
    EXPECT_EQ(warm["size"], "4095");
    EXPECT_EQ(warm["repetitions"], "30");
    EXPECT_EQ(warm["hot_timeout_ms"], "-1");
    EXPECT_EQ(warm["checked"], "true");

    const std::string cores =
        std::to_string(std::min<std::size_t>(bench::allowed_cores().size(), 2));
    Fields parallel =
        benchmark("parallel_invocations", flag + " -v --hot-timeout 0 --cores " + cores);
    EXPECT_EQ(parallel["cores"], cores);
    EXPECT_EQ(parallel["hot_timeout_ms"], "0");
    EXPECT_EQ(benchmark("cold_benchmarker", flag + " --pause 0 --repetitions 2")["repetitions"],
              "2");
  }

 private:
  [[nodiscard]] Words in_folder(std::string_view name, const std::string& flags) const {
    return in_shell(R"(cd "$1" && exec "${@:2}" )" + flags, {folder_.path(), program(name)});
  }
  [[nodiscard]] ProcessOptions shared_home() const {
    return {.environment = {"XDG_CONFIG_HOME=" + folder_.path().string()}};
  }

  TemporaryFolder folder_;
  std::optional<Process> node_;
};

TEST_F(OriginalFiles, WorkOverTcp) {
  start_node("127.0.0.1");
  expect_every_benchmarker_to_run("tcp");
}

TEST_F(OriginalFiles, WorkOverVerbs) {
  const char* const address = std::getenv("RFAAS_TEST_RDMA_ADDRESS");
  ASSERT_NE(address, nullptr) << "run this through scripts/test or scripts/guest";
  start_node(address);
  expect_every_benchmarker_to_run("verbs");
}

}  // namespace
}  // namespace rfaas::test
