#include <fmt/core.h>

#include "tests/cluster/cluster.hpp"
#include "tests/support/fake_host.hpp"

namespace rfaas::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::Not;

class Doctor : public Cluster {
 protected:
  /// Checks the exit status, and returns a line for each finding.
  static std::string examine(int status, Words flags, Words command = {}) {
    command.insert(command.end(), {program("rfaas"), "doctor", "--json"});
    command.insert(command.end(), flags.begin(), flags.end());
    const Finished doctor = run(command);
    EXPECT_EQ(doctor.status, status) << doctor.output << doctor.errors;
    EXPECT_THAT(doctor.output, HasSubstr(status == 0 ? "\"healthy\": true" : "\"healthy\": false"));
    std::string text;
    for (const auto& row : rows_in(doctor.output, "findings")) {
      EXPECT_TRUE(row.at("status") == "ok" || row.at("advice").size() > 10) << row.at("detail");
      text += fmt::format("{} {}: {}: {}\n", row.at("status"), row.at("check"), row.at("detail"),
                          row.at("advice"));
    }
    return text;
  }

  [[nodiscard]] Words in_database(const std::vector<const Manager*>& listed) const {
    return {"--executors-database", database_of(home, listed), "--key-file", home / "key"};
  }

  [[nodiscard]] Words in_cluster(const std::string& key = "key") const {
    return {"--resource-manager", to_string(address), "--key-file", home / key};
  }
};

TEST_F(Doctor, FindsAMachineWithNoKeyHealthyAndCallsAFunctionOnIt) {
  const Finished doctor = run({program("rfaas"), "doctor"});
  EXPECT_EQ(doctor.status, 0) << doctor.output;
  EXPECT_THAT(doctor.output, ContainsRegex("ok +key: there is none"));
  EXPECT_THAT(doctor.output, ContainsRegex("ok +call: .* over shm gave the right result"));
  EXPECT_THAT(examine(0, {"--transport", "tcp"}), HasSubstr("over tcp gave the right result"));
}

TEST_F(Doctor, FindsAKeyThatIsExposedDamagedOrMissing) {
  EXPECT_THAT(examine(0, {"--key-file", home / "key"}), HasSubstr("is the key of owner"));
  fs::permissions(home / "key", fs::perms::others_read, fs::perm_options::add);
  const Finished doctor = run({program("rfaas"), "doctor", "--key-file", home / "key"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.output, ContainsRegex("broken +key: .*0604.*\n +to fix it: run chmod 600"));

  fs::permissions(home.write("key", "nonsense"), fs::perms::owner_read);
  EXPECT_THAT(examine(1, {"--key-file", home / "key"}), HasSubstr("is not an rFaaS key"));
  EXPECT_THAT(examine(1, in_cluster("absent")), ContainsRegex("broken key: .*does not exist"));
}

TEST_F(Doctor, TellsEachNodeOfADatabaseApart) {
  const Manager& good = start_node("good");
  const Manager& foreign = start_node("foreign", {"--key-file", home / "other.key"});
  Manager& dead = start_node("dead");
  EXPECT_THAT(examine(0, in_database({&good})), ContainsRegex("node: good at .* 2 of 2 cores"));
  dead.process().signal(SIGKILL);
  dead.process().wait();
  const std::string report = examine(1, in_database({&dead, &foreign, &good}));
  EXPECT_THAT(report, ContainsRegex("broken node: dead[^\n]*refused[^\n]*--listen"));
  EXPECT_THAT(report, ContainsRegex("broken node: foreign[^\n]*copy of its key file"));
  EXPECT_THAT(report, HasSubstr("ok call: a call to good"));
}

TEST_F(Doctor, WaitsForSilentNodesTogether) {
  // In turn, these would take longer than `run` waits.
  Manager& silent = start_node("silent", {"--listen", "0.0.0.0:0"});
  silent.process().signal(SIGSTOP);
  std::string entries;
  for (int i = 1; i <= 100; ++i) {
    entries += fmt::format(
        R"({{"node": "n{0}", "address": "127.0.0.{0}", "port": {1}, "cores": 1, "memory": 64}},)",
        i, silent.port());
  }
  const std::string file = home.write("silent.json", R"({"executors": [)" + entries + "]}");
  const std::string report =
      examine(1, {"--executors-database", file, "--key-file", home / "key", "--timeout", "1"});
  EXPECT_THAT(report, HasSubstr("broken node: n1 at"));
  EXPECT_THAT(report, HasSubstr("broken node: n100 at"));
}

TEST_F(Doctor, FindsADatabaseThatIsEmptyOrMalformed) {
  const Words flags = in_database({});
  EXPECT_THAT(examine(1, flags), ContainsRegex("broken database: .* lists no node"));
  home.write("executors_database.json", "{");
  EXPECT_THAT(examine(1, flags), ContainsRegex("broken database: .*correct the file"));
}

TEST_F(Doctor, OnlyWarnsOfANodeThatIsFullOrDraining) {
  Manager& node = start_node("busy");
  const std::string gate = home / "gate";
  std::string out = gate;
  const Lease lease = node.client().lease(cores(2));
  Future call = lease.function("gated").async(gate, out);
  EXPECT_THAT(examine(0, in_database({&node})), ContainsRegex("warning call: .*core is free"));
  node.process().signal(SIGTERM);
  EXPECT_THAT(examine(0, in_database({&node})), ContainsRegex("warning node: busy.* is draining"));
  home.write("gate", "");
  call.get();
}

TEST_F(Doctor, FollowsAResourceManagerToItsNodes) {
  start_manager();
  EXPECT_THAT(examine(1, in_cluster()), ContainsRegex("knows of 0 nodes.*rfaas slurm start"));
  join_node("a");
  EXPECT_THAT(examine(0, in_cluster()), HasSubstr("ok call: a call to a over shm"));

  const control::Keyring other(home / "other.key");
  EXPECT_THAT(examine(1, in_cluster("other.key")), ContainsRegex("resource-manager: .*key file"));
  kill_manager();
  EXPECT_THAT(examine(1, in_cluster()), ContainsRegex("broken resource-manager: .*refused"));
}

TEST_F(Doctor, FindsANodeThatItsResourceManagerHasLost) {
  start_manager();
  const std::uint16_t port = join_node("a").port();
  start_node("a", {"--listen", fmt::format("127.0.0.1:{}", port)});
  ASSERT_TRUE(status_becomes("a down 0/2"));
  EXPECT_THAT(examine(1, in_cluster()), HasSubstr("its resource manager has lost it"));
}

TEST_F(Doctor, ReportsACallThatFails) {
  const std::string alone = home / "bin/rfaas";
  fs::create_directory(home / "bin");
  fs::copy_file(program("rfaas"), alone);
  Words command = in_database({&start_node("a")});
  command.insert(command.begin(), {alone, "doctor"});
  const Finished doctor = run(command);
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.output, ContainsRegex("broken +call: .*probe.so.*install rFaaS again"));
}

TEST_F(Doctor, MeasuresEachNodeAndSaysWhichAreSlowOrDead) {
  const FakeHost far({{.device = "mlx0", .up = false}});
  const Manager distant(home, "distant", {}, {.launcher = far.launcher()});
  Manager& dead = start_node("dead");
  dead.process().signal(SIGKILL);
  dead.process().wait();
  Words words = in_database({&start_node("near"), &distant, &dead});
  words.insert(words.begin(), {program("rfaas"), "doctor", "--measure"});
  EXPECT_THAT(run(words).output,
              ContainsRegex("ROUND TRIP.*\nnear +shm +- +- +[0-9.]+ +[0-9.]+ +ok"));
  words.emplace_back("--json");
  const Finished doctor = run(words);
  EXPECT_EQ(doctor.status, 1);
  const Rows rows = rows_in(doctor.output, "nodes");
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_EQ(rows[1].at("transport") + " " + rows[1].at("status"), "tcp slow");
  EXPECT_THAT(rows[1].at("problem"), HasSubstr("mlx0 port 1 is down"));
  EXPECT_GT(std::stod(rows[1].at("round_trip_us")) * std::stod(rows[1].at("bandwidth_gbit_per_s")),
            0);
  EXPECT_EQ(rows[2].at("status"), "failed");
  EXPECT_THAT(examine(0, in_database({&distant})),
              ContainsRegex("warning call: .*mlx0 port 1 is down"));
}

TEST_F(Doctor, MeasuresThisMachineOrTheNodesOfAResourceManager) {
  EXPECT_THAT(run({program("rfaas"), "doctor", "--measure"}).output, HasSubstr(" shm "));
  start_manager();
  EXPECT_THAT(command({"doctor", "--measure"}).errors, HasSubstr("knows of 0 nodes"));
  join_node("a");
  const Finished doctor = command({"doctor", "--measure", "--transport", "tcp"});
  EXPECT_EQ(doctor.status, 0);
  EXPECT_THAT(doctor.output, ContainsRegex("\na +tcp "));
}

TEST_F(Doctor, InGuestCallsThroughTheDeviceAndSeesWhatKeepsItFromWorking) {
  ASSERT_NE(::secure_getenv("RFAAS_TEST_GUEST"), nullptr) << "run it through scripts/guest";
  const Words slowly{"--timeout", "60"};
  std::string report = examine(0, slowly);
  EXPECT_THAT(report, HasSubstr("ok link: rxe0 port 1 is active"));
  EXPECT_THAT(report, HasSubstr("over verbs gave the right result"));
  EXPECT_THAT(report, Not(HasSubstr("warning")));

  const Finished measured =
      run({program("rfaas"), "doctor", "--measure", "--transport", "verbs", "--timeout", "60"});
  EXPECT_THAT(measured.output, ContainsRegex("verbs +rxe0:1 +2.5 +[0-9.]+ +[0-9.]+ "));

  const Words confined{"prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"};
  report = examine(1, slowly, confined);
  EXPECT_THAT(report, HasSubstr("broken locked-memory: the limit is 64 KiB"));
  EXPECT_THAT(report, HasSubstr("broken call:"));

  const std::string add =
      "ip link add spare type dummy && rdma link add rxe1 type rxe netdev spare";
  ASSERT_EQ(run({"sh", "-c", add}).status, 0);
  report = examine(0, slowly);
  EXPECT_EQ(run({"sh", "-c", "rdma link delete rxe1 && ip link delete spare"}).status, 0);
  EXPECT_THAT(report, HasSubstr("warning link: rxe1 port 1 is DOWN"));
  EXPECT_THAT(report, HasSubstr("warning device: rxe1 has no IP address"));
}

}  // namespace
}  // namespace rfaas::test
