// Each example compares its workers' results with its own, and fails if they differ. These tests
// see that it does, and hold the results against answers known beforehand.

#include "tests/examples/examples.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "examples/black_scholes/price.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

/// Those that need neither files nor mpirun, with sizes that divide evenly by nothing.
std::vector<std::pair<std::string, Words>> small_runs() {
  std::vector<std::pair<std::string, Words>> runs{
      {"black_scholes", {"--options", "10007", "--repetitions", "1"}},
      {"jacobi", {"--unknowns", "151", "--repetitions", "1"}},
      {"break_even", {"--longest", "1", "--repetitions", "1", "--size", "1000"}},
      {"cholesky", {"--tiles", "5", "--side", "13", "--repetitions", "1"}},
      {"regression", {"--rows", "1009", "--rounds", "9", "--repetitions", "1"}},
      {"smooth_c", {"--values", "1009"}},
      {"smooth_fortran", {"--values", "1009"}}};
  std::erase_if(runs, [](const auto& one) { return !has_example(one.first); });
  return runs;
}

void expect_agreement_on(const std::string& transport, const Words& flags = {}) {
  for (const auto& [name, sizes] : small_runs()) {
    // In the emulated guest each takes seconds.
    if (transport == "verbs" && name != "black_scholes" && name != "jacobi") continue;
    const Words words = joined(example(name, {"--json", "--transport", transport}), sizes);
    EXPECT_PRED2(has, output_of(run(joined(words, flags))), R"("transport": ")" + transport)
        << name;
  }
}

/// Three ranks, which talk through shared memory, and to their launcher on loopback.
Finished under_mpirun(const Words& command) {
  return run(joined({"mpirun", "-n", "3"}, command),
             {.environment = {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_osc=sm",
                              "OMPI_MCA_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo",
                              "PMIX_MCA_ptl_tcp_if_include=lo", "PRTE_MCA_if_include=lo",
                              "OMPI_MCA_plm=isolated", "OMPI_MCA_rmaps_base_oversubscribe=1",
                              "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
                              "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                              "HWLOC_COMPONENTS=-gl,-opencl"}});
}

TEST(Examples, AnswerHelpAndVersionAndRefuseWrongUsage) {
  for (const std::string name :
       {"black_scholes", "break_even", "cholesky", "classifier", "jacobi", "regression",
        "primes_mpi", "smooth_c", "smooth_fortran", "thumbnailer"}) {
    if (!has_example(name)) continue;
    SCOPED_TRACE(name);
    EXPECT_PRED2(has, output_of(run(example(name, {"--help"}))), "Usage: " + name);
    EXPECT_PRED2(has, output_of(run(example(name, {"--version"}))), RFAAS_VERSION);
    expect_failure(run(example(name, {"--nonsense"})), 2, "unknown option --nonsense");
  }
}

TEST(Examples, NameWhatIsWrongWithTheirFlags) {
  const auto smooth = [](const Words& flags) { return run(example("smooth_c", flags)); };
  for (const char* count : {"0", "-1", "1e3", "99999999999999999999999"}) {
    expect_failure(smooth({"--values", count}), 2, "--values takes a whole number from 1 to");
  }
  expect_failure(smooth({"--values"}), 2, "--values needs a value");
  expect_failure(smooth({"-xy"}), 2, "unknown option -x");
  expect_failure(smooth({"stray"}), 2, "unexpected argument stray");
  expect_failure(smooth({"--transport", "pigeon"}), 2, "pigeon");
  expect_failure(smooth({"--executors-database", "a", "--resource-manager", "b"}), 2, "not both");
  const TemporaryFolder folder;
  expect_failure(smooth({"--executors-database", folder / "gone.json"}), 1, "gone.json");
  expect_failure(run(in_shell(R"("$@" >/dev/full)", example("smooth_c"))), 1, "stdout");
}

TEST(Examples, AgreeWithTheLocalComputationOnThisMachine) { expect_agreement_on("shm"); }

TEST(Examples, AgreeWithTheLocalComputationOnVerbs) { expect_agreement_on("verbs"); }

TEST(Examples, AgreeWithTheLocalComputationInACluster) {
  const TemporaryFolder home;
  Process manager(
      command("resource_manager", {"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--key-file",
                                   key_file(home), "--usage-database", home / "usage.db"}));
  const std::string address = manager.wait_for_line("listening on ");
  const Manager node(home, "node", {"--cores", "4096", "--resource-manager", address});
  const Client client = Client::connect(address, {.key_file = key_file(home)});
  client.lease({.library = library("functions"), .wait = hang_timeout}).release();
  expect_agreement_on("tcp", {"--resource-manager", address, "--key-file", key_file(home)});
}

TEST(Examples, FailWhenTheWorkersAnswerWrongly) {
  for (const auto& [name, sizes] : small_runs()) {
    SCOPED_TRACE(name);
    const TemporaryFolder folder;
    expect_failure(run(with_wrong_answers(folder, name, sizes)), 1, "results differ");
  }
}

TEST(Examples, AreLeftOutWithANoteWhenTheirLibraryIsMissing) {
  const TemporaryFolder folder;
  const Finished configured = run(
      {"cmake", "-S", source_file(""), "-B", folder.path(), "-GNinja", "-DRFAAS_BUILD_TESTS=OFF",
       "-DRFAAS_BUILD_EXAMPLES=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON",
       "-DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON", "-DCMAKE_Fortran_COMPILER=", "-DOPENCV_DNN="},
      {}, 4 * hang_timeout);
  ASSERT_EQ(configured.status, 0) << configured.errors;
  const std::string rules = read_file(folder / "build.ninja");
  EXPECT_TRUE(has(rules, "examples/smooth_c"));
  for (const std::string name : {"black_scholes", "classifier", "primes_mpi", "smooth_fortran"}) {
    EXPECT_PRED2(has, configured.errors, "leaving out " + name);
    EXPECT_FALSE(has(rules, "examples/" + name)) << name;
  }
}

TEST(BlackScholes, GivesTheTextbookPrices) {
  NEEDS_EXAMPLE("black_scholes");
  const Lease lease =
      Client::local().lease({.library = built_file("examples/libblack_scholes.so")});
  const std::array<Option, 2> options{{{100, 100, 0.05, 0.2, 1}, {42, 40, 0.1, 0.2, 0.5}}};
  std::array<Price, 2> prices{};
  lease.function("price").execute(options, prices);
  EXPECT_NEAR(prices[0].call, 10.4506, 1e-4);
  EXPECT_NEAR(prices[0].put, 5.5735, 1e-4);
  EXPECT_NEAR(prices[1].call, 4.76, 5e-3);
  EXPECT_NEAR(prices[1].put, 0.81, 5e-3);
}

TEST(Jacobi, FindsTheKnownSolutionWithWorkersOnTwoNodes) {
  NEEDS_EXAMPLE("jacobi");
  const TemporaryFolder home;
  const Manager first(home, "first");
  const Manager second(home, "second");
  const std::string report = output_of(run(example(
      "jacobi", {"--json", "--unknowns", "101", "--cores", "7", "--repetitions", "1", "--key-file",
                 key_file(home), "--executors-database", database_of(home, {&first, &second})})));
  EXPECT_LT(figure(report, "largest_error"), 1e-6);
  EXPECT_GT(figure(report, "iterations"), 50);
  EXPECT_NEAR(figure(report, "openmp_ms") / figure(report, "offloaded_ms") /
                  figure(report, "speed_against_openmp"),
              1, 1e-3);
}

TEST(Cholesky, FindsTheKnownFactorWithWorkersOnTwoNodes) {
  const TemporaryFolder home;
  const Manager first(home, "first");
  const Manager second(home, "second");
  const std::string report = output_of(run(
      example("cholesky", {"--json", "--tiles", "7", "--side", "16", "--cores", "6",
                           "--repetitions", "1", "--transport", "tcp", "--key-file", key_file(home),
                           "--executors-database", database_of(home, {&first, &second})})));
  EXPECT_NEAR(figure(report, "last_element"), std::sqrt(2 * 112 - 1) / 112, 1e-5);
}

// The program fails unless the run with the kill gives the very same weights.
TEST(Regression, LearnsEqualWeightsOnTwoNodesThoughAWorkerIsKilled) {
  const TemporaryFolder home;
  const Manager first(home, "first");
  const Manager second(home, "second");
  const std::string report = output_of(
      run(example("regression", {"--json", "--rows", "20000", "--rounds", "40", "--cores", "5",
                                 "--repetitions", "1", "--key-file", key_file(home),
                                 "--executors-database", database_of(home, {&first, &second})})));
  EXPECT_GT(figure(report, "smallest_weight"), 0.3);
  EXPECT_LT(figure(report, "largest_weight"), 1.25 * figure(report, "smallest_weight"));
}

TEST(Smooth, GivesTheKnownMeansInCAndInFortran) {
  for (const std::string name : {"smooth_c", "smooth_fortran"}) {
    if (!has_example(name)) continue;
    const Lease lease =
        Client::local().lease({.library = built_file("examples/lib" + name + ".so")});
    std::array<double, 6> means{};
    EXPECT_EQ(lease.function("smooth").execute(std::array{60., 0., 0., 0., 0., 120.}, means), 48U);
    EXPECT_THAT(means, testing::ElementsAre(20, 15, 12, 24, 30, 40)) << name;
  }
}

TEST(PrimesMpi, EachRankLeasesWorkersAndTogetherTheyFindTheKnownCount) {
  NEEDS_EXAMPLE("primes_mpi");
  const TemporaryFolder home;
  const Manager node(home, "node", {"--cores", "6"});
  const Words cluster{"--cores",
                      "2",
                      "--key-file",
                      key_file(home),
                      "--executors-database",
                      database_of(home, {&node})};
  for (const Words& place : {Words{}, cluster}) {
    const std::string report = output_of(
        under_mpirun(joined(example("primes_mpi", {"--json", "--below", "100000"}), place)));
    EXPECT_EQ(figure(report, "primes"), 9592);
    EXPECT_EQ(figure(report, "ranks"), 3);
  }
}

TEST(PrimesMpi, ARankThatFailsEndsTheJob) {
  NEEDS_EXAMPLE("primes_mpi");
  const TemporaryFolder home;
  const Manager node(home, "node", {"--cores", "2"});
  expect_failure(
      under_mpirun(example("primes_mpi", {"--key-file", key_file(home), "--executors-database",
                                          database_of(home, {&node})})),
      1, "free cores");
  expect_failure(under_mpirun(with_wrong_answers(home, "primes_mpi", {"--below", "1000"})), 1,
                 "results differ");
}

}  // namespace
}  // namespace rfaas::test
