// Against the real Slurm that private-cluster starts.

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "tests/cluster/cluster.hpp"

namespace rfaas::test {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

class Slurm : public Cluster {
 protected:
  void SetUp() override {
    ASSERT_NE(::secure_getenv("RFAAS_TEST_SLURM"), nullptr) << "run it through private-cluster";
    is_private_ = true;
    std::filesystem::current_path(home.path());
    address.host = "127.0.0.2";
    start_manager();
  }

  void TearDown() override {
    if (!is_private_) return;
    if (HasFailure()) std::cerr << run({"sh", "-c", "squeue; tail ./*.out"}).output;
    run({"scancel", "--me"});
    EXPECT_TRUE(eventually([] { return run({"squeue", "--noheader"}).output.empty(); }));
    std::filesystem::current_path("/");
    Cluster::TearDown();
  }

  [[nodiscard]] Finished slurm(Words words, Words environment = {}) const {
    words.insert(words.begin(), {program("rfaas"), "slurm"});
    environment.insert(environment.begin(),
                       {"RFAAS_KEY_FILE=" + home / "key", "XDG_STATE_HOME=" + home / "state"});
    return run(words, {.environment = environment});
  }

  [[nodiscard]] Finished try_start(Words flags, const Words& environment = {}) const {
    flags.insert(flags.begin(), {"start", "--resource-manager", to_string(address), "--json"});
    return slurm(flags, environment);
  }

  /// Returns the jobs' ids.
  Words start(const Words& flags, const Words& environment = {}) const {
    const Finished started = try_start(flags, environment);
    if (started.status != 0) throw std::runtime_error(started.errors);
    Words ids;
    for (const auto& job : rows_in(started.output, "jobs")) ids.push_back(job.at("job"));
    return ids;
  }

  [[nodiscard]] Rows listed() const { return rows_in(slurm({"list", "--json"}).output, "jobs"); }

  /// Waits until the job's manager has registered.
  wire::NodeRow node_of(const std::string& job) const {
    wire::NodeRow found;
    const bool registered = eventually([&] {
      for (const wire::NodeRow& row : connection().ask(wire::ListNodes{}).rows) {
        if (row.name.ends_with("-" + job) && row.state == wire::NodeState::Up) found = row;
      }
      return !found.name.empty();
    });
    if (!registered) throw std::runtime_error("job " + job + " never registered");
    return found;
  }

  static std::string state_of(const std::string& job) {
    const std::string line = run({"squeue", "-h", "--states=all", "--format=%T", "-j", job}).output;
    return line.substr(0, line.find('\n'));
  }

  /// For a job that is not one of rFaaS's.
  static std::string sbatch(Words words) {
    words.insert(words.begin(), {"sbatch", "--parsable"});
    const Finished submitted = run(words);
    if (submitted.status != 0) throw std::runtime_error(submitted.errors);
    return std::to_string(std::stoul(submitted.output));
  }

  /// A call that is under way on the job's node when `signal` runs must finish, and then the job.
  void expect_drain(const std::string& job, const std::function<void()>& signal,
                    const std::string& final_state) const {
    const std::string node = node_of(job).name;
    const std::string gate = home / "gate";
    std::string out(gate.size(), ' ');
    const Lease lease = client().lease(cores(1));
    Future call = lease.function("gated").async(gate, out);
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(gate + ".started"); }));
    signal();
    ASSERT_TRUE(status_becomes(node + " draining 0/1"));
    home.write("gate", "");
    EXPECT_EQ(call.get(), gate.size());
    EXPECT_EQ(out, gate);
    EXPECT_TRUE(eventually([&] { return state_of(job) == final_state; })) << state_of(job);
    EXPECT_EQ(recorded(1).size(), 1);
  }

 private:
  bool is_private_ = false;
};

TEST_F(Slurm, AMapAcrossTwoNodesGetsEveryResultThoughOneIsCancelledMidway) {
  const Words jobs = start({"--nodes", "2", "--cores", "3", "--memory", "1000"});
  ASSERT_EQ(jobs.size(), 2);
  const std::array both{node_of(jobs[0]), node_of(jobs[1])};
  EXPECT_NE(both[0].name.substr(0, 2), both[1].name.substr(0, 2));
  const Lease lease = client().lease(cores(6));

  std::vector<std::array<std::uint64_t, 2>> inputs(400);
  for (std::uint64_t i = 0; i < inputs.size(); ++i) inputs[i] = {10'000, i};
  std::vector<std::array<std::uint64_t, 2>> outputs(inputs.size());
  const auto is_leaving = [&] { return status().find(both[0].name + " up") == std::string::npos; };
  int ended = 0;
  lease.function("nap").map_each(inputs, outputs, [&](std::size_t /*place*/, Future call) {
    call.get();
    if (++ended == 50) run({"scancel", jobs[0]});
    // However slow Slurm is, some of the map comes after its signal.
    EXPECT_TRUE(ended != 300 || eventually(is_leaving));
  });

  EXPECT_EQ(outputs, inputs);
  EXPECT_TRUE(eventually([&] { return state_of(jobs[0]) == "CANCELLED"; }));
  EXPECT_EQ(state_of(jobs[1]), "RUNNING");
}

TEST_F(Slurm, EachJobOffersItsAllocationUnderANameOfItsOwn) {
  const std::string on_n1 = "--sbatch-option=--nodelist=n1";
  const std::string sized = start({on_n1, "--cores", "1", "--memory", "700", "--time", "90"})[0];
  const std::string by_default = start({on_n1, "--cores", "2"}, {"SLURM_MEM_PER_NODE=64"})[0];
  const std::string whole = start({"--sbatch-option=--exclusive", "--sbatch-option=--nodelist=n2",
                                   "--sbatch-option=--mem=0"})[0];
  const auto offer = [&](const std::string& job) {
    const wire::NodeRow node = node_of(job);
    return fmt::format("{} {} {}", node.name, node.cores, node.memory_mib);
  };
  EXPECT_EQ(offer(sized), "n1-" + sized + " 1 700");
  EXPECT_EQ(offer(by_default), "n1-" + by_default + " 2 600");
  EXPECT_THAT(offer(whole), testing::StartsWith("n2-" + whole + " 4 "));
  EXPECT_TRUE(works(client().lease(cores(7))));

  const Rows jobs = listed();
  ASSERT_EQ(jobs.size(), 3);
  EXPECT_THAT(jobs[0],
              testing::IsSupersetOf(Rows::value_type{{"job", sized},
                                                     {"state", "running"},
                                                     {"node", "n1-" + sized},
                                                     {"partition", "spare"},
                                                     {"cores", "1"},
                                                     {"resource_manager", to_string(address)}}));
  EXPECT_THAT(jobs[0].at("time_left"), testing::StartsWith("1:"));
  EXPECT_THAT(slurm({"list"}).output, HasSubstr("n2-" + whole));
}

TEST_F(Slurm, APreemptedNodeDrains) {
  const std::string job = start({"--partition", "spare", "--sbatch-option=--nodelist=n1"})[0];
  expect_drain(
      job, [] { sbatch({"-p", "urgent", "-w", "n1", "-c", "4", "--wrap", "true"}); }, "PREEMPTED");
}

TEST_F(Slurm, ASandboxedNodeDrainsWhenItIsStopped) {
  const std::string job = start({"--manager-option=--sandbox=bubblewrap"})[0];
  const Lease lease = client().lease(cores(1, hang_timeout));
  // The sandbox hides the test's files, so this call cannot wait at a gate.
  const std::array<std::uint64_t, 1> in{3'000'000};
  std::array<std::uint64_t, 1> out{};
  Future call = lease.function("nap").async(in, out);
  EXPECT_EQ(slurm({"stop", job}).output, job + "\n");
  EXPECT_EQ(call.get(), sizeof in);
  EXPECT_TRUE(eventually([&] { return state_of(job) == "CANCELLED"; }));
}

TEST_F(Slurm, StopTouchesOnlyWhatStartMade) {
  EXPECT_EQ(slurm({"stop"}).status, 0);
  const std::string namesake = sbatch({"--hold", "--job-name=rfaas-node", "--wrap", "true"});
  const Words jobs = start({"--nodes", "3", "--sbatch-option=--hold"});
  EXPECT_THAT(listed().at(0), Contains(Pair("reason", "JobHeldUser")));

  const Finished refused = slurm({"stop", jobs[0], namesake});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.errors, HasSubstr("nothing was stopped"));
  EXPECT_EQ(listed().size(), 3);

  EXPECT_EQ(slurm({"stop", jobs[1]}).output, jobs[1] + "\n");
  EXPECT_EQ(slurm({"stop"}, {"SQUEUE_STATES=RUNNING", "SCANCEL_STATE=RUNNING"}).output,
            jobs[0] + "\n" + jobs[2] + "\n");
  EXPECT_THAT(listed(), IsEmpty());
  EXPECT_EQ(slurm({"stop"}).output, "");
  EXPECT_EQ(state_of(namesake), "PENDING");
}

TEST_F(Slurm, VariablesCannotSetWhatStartRefuses) {
  const Words jobs = start({"--sbatch-option=--hold", "--sbatch-option=--wait-all-nodes=1"},
                           {"SBATCH_ARRAY_INX=1-3", "SBATCH_CLUSTERS=other", "SBATCH_WAIT=1"});
  EXPECT_EQ(run({"squeue", "--noheader", "--array", "--format=%i"}).output, jobs.at(0) + "\n");
}

TEST_F(Slurm, TextStaysTextAndTheSecretStaysInItsFile) {
  const std::string odd = "it's \"$(touch ran)\" `touch ran`; *";
  std::filesystem::copy_file(home / "key", home / (odd + "\n#SBATCH --hold"));
  const std::string job =
      start({"--key-file", odd + "\n#SBATCH --hold", "--manager-option=--name=" + odd})[0];
  EXPECT_TRUE(status_becomes(odd + " up 1/1"));
  EXPECT_FALSE(std::filesystem::exists(home / "ran"));

  const std::string key = read_file(home / "key");
  const std::string secret = key.substr(key.find("secret ") + 7, 64);
  const std::string seen = run({"scontrol", "show", "job", job}).output +
                           run({"scontrol", "write", "batch_script", job, "-"}).output +
                           run({"sh", "-c", "cat /proc/[0-9]*/cmdline rfaas-*.out"}).output;
  EXPECT_THAT(seen, HasSubstr("--key-file=" + home / odd));
  EXPECT_THAT(seen, Not(HasSubstr(secret)));
}

TEST_F(Slurm, WhatCannotWorkIsRefusedWithTheReason) {
  keys.issue("tenant", 0, home / "tenant.key");
  const auto expect = [](const Finished& finished, int status, const std::string& words) {
    EXPECT_EQ(finished.status, status) << words;
    EXPECT_THAT(finished.errors, HasSubstr(words));
  };
  expect(slurm({"begin"}), 2, "start, list and stop");
  expect(slurm({"start"}), 2, "--resource-manager");
  expect(try_start({"--nodes", "0"}), 2, "--nodes");
  expect(try_start({"--sbatch-option", "script.sh"}), 2, "one option with its value");
  expect(try_start({"--sbatch-option=-Jother"}), 2, "cannot set -J");
  for (const std::string option :
       {"-Mother", "-HM", "--clusters=other", "--clust=other", "-W", "--wait", "--arr=1-3"}) {
    expect(try_start({"--sbatch-option=" + option}), 2, "cannot set");
  }
  expect(try_start({"--key-file", "missing"}), 1, "does not exist");
  expect(try_start({"--key-file", "tenant.key"}), 1, "only the owner's");
  expect(try_start({"--partition", "nowhere"}), 1, "invalid partition");
  expect(slurm({"list"}, {"PATH=/nonexistent"}), 1, "cannot find squeue");
  EXPECT_THAT(listed(), IsEmpty());
}

TEST_F(Slurm, AWholeClusterRunsInsideOneJob) {
  const Finished job =
      run({"sbatch", "--parsable", "--nodes=2", "--output=job.out",
           source_file("examples/one_job.sbatch"), "sh", "-c",
           R"(exec rfaas doctor --resource-manager "$RESOURCE_MANAGER")"},
          {.environment = {fmt::format("PATH={}:{}", program(""), ::secure_getenv("PATH")),
                           "XDG_STATE_HOME=" + home / "state"}});
  ASSERT_EQ(job.status, 0) << job.errors;
  const std::string id = std::to_string(std::stoul(job.output));
  EXPECT_TRUE(eventually([&] { return run({"squeue", "-h"}).output.empty(); }));
  EXPECT_EQ(state_of(id), "COMPLETED");
  EXPECT_THAT(read_file(home / "job.out"), HasSubstr("knows of 2 nodes"));
  EXPECT_THAT(read_file(home / "job.out"), HasSubstr("gave the right result"));
}

}  // namespace
}  // namespace rfaas::test
