// Selecting the transport from the programs, and who pays for loading libfabric.

#include <gmock/gmock.h>

#include <filesystem>

#include "common/settings/device_database.hpp"
#include "tests/support/inspect.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

bool has_loaded(pid_t process, std::string_view name) {
  return read_file("/proc/" + std::to_string(process) + "/maps").find(name) != std::string::npos;
}

bool has_libfabric(pid_t process) { return has_loaded(process, "/libfabric.so"); }

Finished echo_with(Words flags) {
  flags.insert(flags.begin(), {program("rfaas"), "run", library("functions"), "echo"});
  return run(flags, {.input = "over the fabric"});
}

TEST(Nodes, OnlyTheSparesOfOneThatIsSetUpLoadLibfabric) {
  const TemporaryFolder home;
  Manager plain(home, "plain");
  const Lease lease =
      plain.client().lease({.library = library("functions"), .transport = Transport::Tcp});
  EXPECT_FALSE(has_libfabric(plain.process().id()));
  EXPECT_TRUE(std::ranges::none_of(descendants(plain.process().id()), has_libfabric));

  Manager set_up(home, "set-up", {"--fabric-provider", "net", "--spares", "2"});
  EXPECT_TRUE(eventually([&] {
    return std::ranges::count_if(descendants(set_up.process().id()), has_libfabric) == 2;
  }));
  EXPECT_FALSE(has_libfabric(set_up.process().id()));
}

TEST(Nodes, AClientLoadsLibfabricOnlyToUseIt) {
  for (const std::string transport : {"tcp", "fabric"}) {
    const Finished client = run(
        {program("warm_benchmarker"), "--repetitions", "10", "--transport", transport, "--json"},
        {.environment = {"LD_DEBUG=files"}});
    EXPECT_EQ(client.status, 0);
    EXPECT_THAT(client.output, ContainsRegex("\"transport\": *\"" + transport));
    EXPECT_EQ(client.errors.find("libfabric.so") != std::string::npos, transport == "fabric");
  }
}

TEST(Nodes, OneTakesItsProviderFromTheDatabaseThatDevicesWritesAndDoctorShowsIt) {
  const TemporaryFolder home;
  ASSERT_EQ(run({program("rfaas"), "devices", "--output", home / "devices"}).status, 0);
  EXPECT_EQ(settings::device_settings("net@lo", home / "devices"),
            (rdmalib::Settings{{"fabric_provider", "net"}, {"fabric_domain", "lo"}}));
  EXPECT_EQ(settings::device_address("net@lo", home / "devices"), "127.0.0.1");
  EXPECT_TRUE(settings::device_settings("lo", home / "devices").empty());

  const Manager node(home, "node",
                     {"--config", home.write("config", R"({"config": {"rdma_device": "net@lo"}})"),
                      "--device-database", home / "devices"});
  const Finished doctor = run({program("rfaas"), "doctor", "--transport", "fabric", "--key-file",
                               key_file(home), "--executors-database", database_of(home, {&node})});
  EXPECT_EQ(doctor.status, 0) << doctor.output;
  EXPECT_THAT(doctor.output, ContainsRegex("fabric: libfabric has .*tcp;ofi_rxm on lo"));
  EXPECT_THAT(doctor.output, HasSubstr("set up with fabric_domain=lo, fabric_provider=net"));
  EXPECT_THAT(doctor.output, HasSubstr("over fabric gave the right result"));
}

TEST(Nodes, AProviderThatIsNotThereFailsOnlyWhatNeedsIt) {
  const Finished failed = echo_with({"--transport", "fabric", "--fabric-provider", "-absent"});
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.errors, HasSubstr("no usable provider '-absent'"));
  EXPECT_EQ(echo_with({"--fabric-provider", "absent"}).output, "over the fabric");

  const Finished doctor = run({program("rfaas"), "doctor", "--fabric-provider", "absent"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.output, ContainsRegex("broken +fabric: .*'absent'"));
}

TEST(Nodes, AnExecutorWithoutTheModuleSaysSo) {
  namespace fs = std::filesystem;
  const TemporaryFolder root;
  for (const fs::path file : {"bin/executor_manager", "libexec/rfaas/executor"}) {
    fs::create_directories(root.path() / file.parent_path());
    fs::copy(built_file(file.string()), root.path() / file);
  }
  const Finished failed =
      run({program("rfaas"), "run", library("functions"), "echo", "--transport", "fabric"},
          {.environment = {"RFAAS_PROGRAM_DIR=" + root / "bin"}});
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.errors, ContainsRegex("cannot load libfabric: .*fabric.so"));
}

/// The strict provider is found only if libfabric's variables reach the executor.
TEST(Nodes, LargeCallsWorkFromASandboxOnProvidersThatDemandMuch) {
  for (const std::string domain : {"like_efa", "like_cxi", "least"}) {
    const TemporaryFolder home;
    const Manager node(home, "node",
                       {"--fabric-provider", "strict", "--fabric-domain", domain, "--spares", "1",
                        "--sandbox", "bubblewrap", "--expose", built_file("tests/providers")});
    const Lease lease =
        node.client({.fabric_domain = domain})
            .lease({.library = library("functions"), .cores = 2, .transport = Transport::Fabric});
    std::vector<std::string> inputs;
    for (std::size_t size = 1; size < 2'000'000; size *= 3) {
      inputs.emplace_back(size, static_cast<char>('a' + inputs.size()));
    }
    std::vector<std::string> outputs;
    for (const std::string& input : inputs) outputs.emplace_back(input.size(), '?');
    lease.function("echo").map(inputs, outputs);
    EXPECT_TRUE(outputs == inputs) << domain;
  }
}

}  // namespace
}  // namespace rfaas::test
