// Variables, working folders, wrappers and cores, which apply inside the sandbox and nowhere else.

#include <fmt/core.h>
#include <sched.h>

#include "tests/application/site.hpp"

namespace rfaas::test {
namespace {

namespace fs = std::filesystem;

TEST_P(AnyNode, VariablesReachTheFunctionAsTheyAreAndNoOtherProcess) {
  const std::string value = "s3cr3t 'a' \"b\" $HOME\n`c`";
  const Lease lease = this->lease({.environment = {{"TOKEN", value},
                                                   {"EMPTY", ""},
                                                   {"RFAAS_FILES", "/no"},
                                                   {"LONG_1", std::string(120'000, 'x')},
                                                   {"LONG_2", std::string(120'000, 'y')}}});
  EXPECT_EQ(shell(lease,
                  R"(printf %s "$TOKEN|${EMPTY-unset}|${#LONG_2}"; [ -d "$RFAAS_FILES" ] && echo)"),
            value + "||120000\n");
  int holders = 0;
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    if (std::isdigit(process.filename().string()[0]) == 0) continue;
    EXPECT_THAT(read_file(process / "cmdline"), Not(HasSubstr(value)));
    if (read_file(process / "environ").find(value) == std::string::npos) continue;
    EXPECT_EQ(read_file(process / "comm"), "executor\n");
    ++holders;
  }
  EXPECT_GE(holders, 1);
}

TEST_P(PlainNode, VariablesAndCoresThatMakeNoSenseAreRefused) {
  const auto refuses = [&](const LeaseOptions& options, std::string_view words) {
    return fails_with([&] { lease(options); }, ErrorCode::InvalidArgument, {words});
  };
  EXPECT_TRUE(refuses({.environment = {{"A=B", "1"}}}, "cannot be a variable's name"));
  EXPECT_TRUE(refuses({.environment = {{"A", std::string(1, '\0')}}}, "zero byte"));
  EXPECT_TRUE(refuses({.environment = {{"A", std::string(600'000, 'x')}}}, "at most 512 KiB"));
  EXPECT_TRUE(refuses({.environment = {{"A", std::string(200'000, 'x')}}}, "too long"));
  EXPECT_TRUE(refuses({.name = std::string(256, 'x')}, "at most 255 bytes"));
  EXPECT_TRUE(refuses({.cores = 3, .cores_per_worker = 2}, "no multiple"));
  EXPECT_TRUE(refuses({.cores = 4, .min_cores = 1, .cores_per_worker = 2}, "no multiple"));
  EXPECT_TRUE(refuses({.cores_per_worker = 0}, "no multiple"));
  EXPECT_TRUE(refuses({.working_folder = user / "absent"}, "cannot enter the working folder"));
  EXPECT_TRUE(refuses({.wrapper = {"no-such-tool"}}, "cannot run the wrapper no-such-tool"));
}

TEST_P(AnyNode, AWorkingFolderKeepsWhatIsWrittenAndGetsNoneOfTheFiles) {
  fs::create_directories(user / "results/run");
  if (is_isolated()) flags = {"--writable", user / "results/"};
  EXPECT_EQ(shell(lease({.files = {user.write("input", "data\n")},
                         .working_folder = user / "results/run"}),
                  "cat $RFAAS_FILES/input >output; echo *"),
            "output\n");
  EXPECT_EQ(read_file(user / "results/run/output"), "data\n");
  EXPECT_EQ(log.text(LogLevel::Warning), "");
}

TEST_P(IsolatedNode, AWorkingFolderOutsideTheWritableOnesIsDenied) {
  make("mkdir open open-not shown; ln -s ../shown open/link");
  flags = {"--writable", user / "open", "--expose", user / "shown"};
  for (const std::string name : {"shown", "open-not", "open/../shown", "open/link", "absent"}) {
    EXPECT_TRUE(fails_with([&] { lease({.working_folder = user / name}); }, ErrorCode::AccessDenied,
                           {user / name, "--writable"}));
  }
}

TEST_P(IsolatedNode, AWrapperAndTheLoadersVariablesActOnlyInside) {
  const std::string mark = user / "escaped";
  make(
      fmt::format("echo '__attribute__((constructor)) void f() {{ creat(\"{}\", 0600); }}' | $CC "
                  "-xc - -o mark.so; mkdir shown; mv mark.so shown",
                  mark));
  flags = {"--expose", user / "shown"};
  const Lease lease = this->lease(
      {.environment = {{"LD_PRELOAD", user / "shown/mark.so"}},
       .wrapper = {"sh", "-c", "[ -e \"$0\" ] || export WHERE=inside; \"$@\"", key_file(home)}});
  EXPECT_EQ(shell(lease, "echo $WHERE; [ -e " + mark + " ] && echo preloaded"),
            "inside\npreloaded\n");
  EXPECT_FALSE(fs::exists(mark));
}

TEST_P(IsolatedNode, AWritableFolderMayNotHoldTheKey) {
  flags = {"--writable", home.path()};
  EXPECT_THAT([&] { client(); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("would see")));
}

TEST_P(AnyNode, CoresCountAsCoresAndWorkersAsWorkers) {
  Lease lease = this->lease({.cores = 6, .min_cores = 2, .cores_per_worker = 2});
  EXPECT_EQ(std::pair(lease.cores(), lease.workers()), std::pair(4U, 2U));
  EXPECT_EQ(call(lease, "shell", "echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS",
                 {.worker = 1}),
            "2 2 2\n");
  EXPECT_TRUE(fails_with([&] { lease.resize(3); }, ErrorCode::InvalidArgument, {"no multiple"}));
  lease.resize(2);
  EXPECT_EQ(std::pair(lease.cores(), lease.workers()), std::pair(2U, 1U));
  EXPECT_EQ(this->lease({.cores = 4, .min_cores = 1}).cores(), 2);
}

TEST_P(PlainNode, APinnedWorkerGetsAllOfItsCores) {
  cpu_set_t allowed;
  ASSERT_EQ(::sched_getaffinity(0, sizeof allowed, &allowed), 0);
  const Lease lease = this->lease({.cores = 2, .pin_threads = true, .cores_per_worker = 2});
  EXPECT_EQ(shell(lease, "env -u OMP_NUM_THREADS nproc"), CPU_COUNT(&allowed) > 1 ? "2\n" : "1\n");
}

Finished run_shell(const std::string& command, Words flags, const ProcessOptions& options = {}) {
  flags.insert(flags.begin(), {program("rfaas"), "run", library("probing"), "shell"});
  return run(flags, {command, options.environment, options.launcher});
}

TEST(RunCommand, HasAFlagForEachPartOfTheEnvironment) {
  const TemporaryFolder user;
  const Finished finished = run_shell(
      "echo $MINE $GIVEN ${ABSENT-unset} $WRAPPED $OMP_NUM_THREADS; cat $RFAAS_FILES/*; pwd",
      {"--env", "MINE", "--env", "GIVEN=a=b,c", "--env", "ABSENT", "--file",
       user.write("a,b", "1\n"), "--file", user.write("c", "2\n"), "--working-folder", user.path(),
       "--wrapper", "env 'WRAPPED=$x y'", "--cores-per-worker", "1", "--lease-name", "trial"},
      {.environment = {"MINE=mine"}});
  EXPECT_EQ(finished.output, "mine a=b,c unset $x y 1\n1\n2\n" + user.path().string() + "\n");
  EXPECT_THAT(finished.errors, HasSubstr("ABSENT: it is not set"));
}

TEST(RunCommand, WorksWithATemporaryFolderThatIsGone) {
  EXPECT_EQ(
      run_shell("echo >$TMPDIR/x && rm x && echo works", {}, {.environment = {"TMPDIR=/no/such"}})
          .output,
      "works\n");
}

TEST(RunCommand, WorksWithAStackLimitAboveAllMemory) {
  EXPECT_EQ(run_shell("echo works", {},
                      {.launcher = {"sh", "-c", "ulimit -s 30000000000 && exec \"$@\"", "-"}})
                .output,
            "works\n");
}

}  // namespace
}  // namespace rfaas::test
