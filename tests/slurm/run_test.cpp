// `rfaas slurm run`, against the real Slurm that private-cluster starts.

#include <fmt/core.h>

#include <csignal>
#include <cstdlib>

#include "tests/cluster/cluster.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::test {
namespace {

using testing::IsEmpty;
using testing::Not;

class SlurmRun : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(::secure_getenv("RFAAS_TEST_SLURM"), nullptr) << "run it through private-cluster";
    std::filesystem::current_path(home.path());
  }

  /// Every test leaves no job, no manager and no file of the run.
  void TearDown() override {
    if (::secure_getenv("RFAAS_TEST_SLURM") == nullptr) return;
    EXPECT_TRUE(eventually([] { return run({"squeue", "--noheader"}).output.empty(); }));
    EXPECT_TRUE(eventually([] { return managers().empty(); })) << managers();
    EXPECT_THAT(run({"find", home / "state", "-mindepth", "2"}).output, IsEmpty());
    std::filesystem::current_path("/");
  }

  /// The private cluster has a PID namespace of its own.
  static std::string managers() {
    return run({"sh", "-c", "cat /proc/[0-9]*/comm | grep -E '^(executor|resource_manage|rfaas)'"})
        .output;
  }

  /// Runs `rfaas slurm run WORDS...` in a job with these options.
  [[nodiscard]] static Words in_job(const std::string& tool, Words job, const Words& words) {
    if (tool == "sbatch") {
      job.insert(job.end(), {"--wait", "--output=job.out", "job.sh"});
    }
    job.insert(job.begin(), tool);
    job.insert(job.end(), {program("rfaas"), "slurm", "run"});
    job.insert(job.end(), words.begin(), words.end());
    return job;
  }

  [[nodiscard]] Finished finish(const Words& command) const {
    Finished finished = run(command, options);
    if (command.front() == "sbatch")
      finished.output = finished.errors = read_file(home / "job.out");
    return finished;
  }

  /// Such as "n1 2 600,n2 1 300\n": each node's name, cores and memory.
  [[nodiscard]] std::string offers(const std::string& tool, const Words& job) const {
    const Finished finished = finish(in_job(tool, job, {"--folder", "kept", "--", "true"}));
    EXPECT_EQ(finished.status, 0) << finished.errors;
    const std::string script = R"(s/.*node (.*) lends (.*) cores and (.*) MiB.*/\1 \2 \3/p)";
    return run({"sh", "-c", R"(sed -En "$0" kept/nodes.log | sort | paste -sd,)", script}).output;
  }

  /// It holds a lease on both nodes, makes the file `ready`, and then waits.
  const Words waiting{"--", built_file("tests/anywhere"), library("helpful"), "2", "ready"};
  [[nodiscard]] bool is_ready() const {
    return eventually([&] { return std::filesystem::exists(home / "ready"); });
  }

  TemporaryFolder home;
  std::string job_script = home.write("job.sh", "#!/bin/sh\nexec \"$@\"\n");
  ProcessOptions options{
      .environment = {fmt::format("PATH={}:{}", program(""), ::secure_getenv("PATH")),
                      "XDG_STATE_HOME=" + home / "state"}};
};

TEST_F(SlurmRun, OneProgramRunsOnALaptopAndFromSbatchSallocAndSrun) {
  const Words anywhere{"--", built_file("tests/anywhere"), library("helpful"), "2"};
  const Finished alone =
      run({anywhere[1], anywhere[2], "1"}, {.environment = {"RFAAS_RESOURCE_MANAGER="}});
  EXPECT_THAT(alone.output, testing::StartsWith("served by "));
  for (const std::string tool : {"sbatch", "salloc"}) {
    const Finished job = finish(in_job(tool, {"--nodes=2", "--ntasks=2"}, anywhere));
    EXPECT_EQ(job.status, 0) << job.errors;
    EXPECT_THAT(job.output, HasSubstr("served by n1 n2\n"));
  }
  const Finished tasks = finish(in_job("salloc", {"--nodes=2", "--ntasks=4", "--mem=1000"},
                                       {"--", "srun", "--label", anywhere[1], anywhere[2], "1"}));
  EXPECT_EQ(tasks.status, 0) << tasks.errors;
  EXPECT_THAT(tasks.output, HasSubstr("3: served by n"));
}

TEST_F(SlurmRun, TheCommandMayBeMpirun) {
  options.environment.insert(options.environment.end(),
                             {"OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_if_include=lo",
                              "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"});
  const Finished job = finish(in_job("sbatch", {"--nodes=2", "--ntasks-per-node=1"},
                                     {"--", "mpirun", "--bind-to", "none", "--tag-output",
                                      built_file("tests/anywhere"), library("helpful"), "1"}));
  EXPECT_EQ(job.status, 0) << job.errors;
  EXPECT_THAT(job.output, HasSubstr(",1]<stdout>:served by n"));
}

TEST_F(SlurmRun, EachNodeOffersWhatTheJobHasThere) {
  EXPECT_EQ(offers("sbatch", {"--nodes=2", "--ntasks=2", "--cpus-per-task=3", "--mem=700"}),
            "n1 3 700,n2 3 700\n");
  EXPECT_THAT(offers("salloc", {"--nodes=2", "--ntasks=5", "--mem-per-cpu=200"}),
              testing::AnyOf("n1 4 800,n2 1 200\n", "n1 3 600,n2 2 400\n"));
  EXPECT_THAT(offers("sbatch", {"--nodelist=n2", "--exclusive", "--mem=0"}),
              testing::MatchesRegex("n2 4 [1-9][0-9]+\n"));
}

TEST_F(SlurmRun, EndsWithTheStatusOfItsCommandWhoseWordsStayText) {
  const auto status_of = [&](const Words& command) {
    return finish(in_job("salloc", {}, command));
  };
  const Finished odd =
      status_of({"--", "sh", "-c", R"(echo "$@" && exit 7)", "sh", "$(id)", "--help"});
  EXPECT_EQ(odd.status, 7);
  EXPECT_EQ(odd.output, "$(id) --help\n");
  EXPECT_EQ(status_of({"--", "sh", "-c", "kill -KILL $$"}).status, 128 + SIGKILL);
  const Finished missing = status_of({"--", "no-such-program"});
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.errors, HasSubstr("cannot run no-such-program"));
}

TEST_F(SlurmRun, ANodeThatDoesNotComeUpIsNamedWithTheEndOfItsLog) {
  // As on a node that does not see the folder.
  const std::string prolog = home.write(
      "prolog",
      "#!/bin/sh\n[ $SLURMD_NODENAME = n1 ] || echo export RFAAS_KEY_FILE=/elsewhere/key\n");
  std::filesystem::permissions(prolog, std::filesystem::perms::owner_all);
  const Finished job = finish(in_job(
      "sbatch", {"--nodes=2"}, {"--srun-option=--task-prolog=" + prolog, "--", "touch", "ran"}));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.errors, HasSubstr("1 of 2 nodes did not come up: n2\n"));
  EXPECT_THAT(job.errors, HasSubstr("The log of n2 ends:\n  cannot read /elsewhere/key"));
  EXPECT_FALSE(std::filesystem::exists(home / "ran"));

  const Finished refused =
      finish(in_job("salloc", {}, {"--manager-option=--spares=many", "--", "true"}));
  EXPECT_THAT(refused.errors, HasSubstr("--spares must be"));
}

/// This Slurm has no such switch, so two wrappers add what one would: its name, and each step's
/// VNIs.
TEST_F(SlurmRun, OnSlingshotTheManagersAndTheCommandShareTheJobsNetwork) {
  const auto wrap = [&](const std::string& tool, const std::string& line) {
    std::filesystem::permissions(
        home.write(tool,
                   fmt::format("#!/bin/sh\n{}\nPATH=${{PATH#*:}}\nexec {} \"$@\"\n", line, tool)),
        std::filesystem::perms::owner_all);
  };
  wrap(
      "scontrol",
      R"([ "$2" != config ] || printf '%s\n' 'SwitchType = switch/hpe_slingshot' "SwitchParameters = $SITE")");
  wrap("srun", R"(case "$*" in *" --network=job_vni"*) export SLINGSHOT_VNIS=7,9; esac)");
  options.environment.push_back(
      fmt::format("PATH={}:{}", home.path().string(), ::secure_getenv("PATH")));
  const auto seen_at = [&](const std::string& site) {
    options.environment.push_back("SITE=" + site);
    const Finished job = finish(in_job(
        "sbatch", {"--nodes=2"}, {"--", "sh", "-c", "echo [$SLINGSHOT_VNIS] [$SLURM_NETWORK]"}));
    EXPECT_EQ(job.status, 0) << job.errors;
    return job.output;
  };
  EXPECT_THAT(seen_at("job_vni,single_node_vni=user"),
              HasSubstr("[7,9] [job_vni,single_node_vni]"));
  EXPECT_THAT(seen_at("single_node_vni=none,job_vni=all"), HasSubstr("[7,9] [job_vni]"));
  EXPECT_THAT(seen_at("job_vni=none"),
              testing::AllOf(HasSubstr("[] []"), HasSubstr("lack job_vni")));
}

TEST_F(SlurmRun, CtrlCEndsTheCommandAndTheClusterButNotTheAllocation) {
  // The terminal sends the signal when `script` passes the byte on.
  const std::string line = fmt::format(
      R"((until [ -e ready ]; do sleep 0.05; done; printf '\003') |
           script -qec 'exec rfaas slurm run -- "{}" "{}" 2 ready' /dev/null
         status=$?
         squeue --steps --noheader --format=%j >status
         exit $status)",
      waiting[1], waiting[2]);
  const Finished job =
      finish({"salloc", "--nodes=2", "env", "--default-signal=INT", "sh", "-c", line});
  EXPECT_EQ(job.status, 128 + SIGINT) << job.errors;
  EXPECT_THAT(read_file(home / "status"), Not(HasSubstr("rfaas-nodes")));
}

TEST_F(SlurmRun, ACancelledJobLeavesNothingBehind) {
  Process job(in_job("sbatch", {"--nodes=2"}, waiting), options);
  ASSERT_TRUE(is_ready());
  EXPECT_THAT(managers(), HasSubstr("executor\n"));
  run({"scancel", "--me"});
  job.wait();
}

/// Slurm looks at time limits twice a minute.
TEST_F(SlurmRun, TheTimeLimitLeavesNothingBehind) {
  Process job(in_job("sbatch", {"--nodes=2", "--time=1"}, waiting), options);
  ASSERT_TRUE(is_ready());
  job.wait(std::chrono::minutes(3));
  EXPECT_THAT(read_file(home / "job.out"), HasSubstr("TIME LIMIT"));
}

TEST_F(SlurmRun, WhatCannotWorkIsRefusedWithTheReason) {
  const auto expect = [&](Words words, int status, const std::string& reason) {
    words.insert(words.begin(), program("rfaas"));
    const Finished finished = run(words, options);
    EXPECT_EQ(finished.status, status) << reason;
    EXPECT_THAT(finished.errors, HasSubstr(reason));
  };
  expect({"slurm", "run", "--", "true"}, 1, "not inside a Slurm allocation");
  expect({"slurm", "run", "true"}, 2, "after --");
  expect({"slurm", "run", "--"}, 2, "after --");
  expect({"slurm", "run", "--host", "a:b c", "--", "true"}, 2, "--host");
  options.environment.emplace_back("RFAAS_RESOURCE_MANAGER=no port");
  expect({"status"}, 1, "$RFAAS_RESOURCE_MANAGER");
  expect({"run", library("helpful"), "echo"}, 1, "$RFAAS_RESOURCE_MANAGER");
}

}  // namespace
}  // namespace rfaas::test
