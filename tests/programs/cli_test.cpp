#include <fmt/core.h>

#include "common/settings/device_database.hpp"
#include "tests/programs/expectations.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

Words rfaas_run(const std::string& function, const Words& flags = {},
                std::string_view from = "functions") {
  Words words = command("rfaas", {"run", library(from), function});
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

/// Has every value of a byte, and no period that is a power of two.
std::string binary(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 257);
  return bytes;
}

TEST(Programs, AnswerHelpAndVersionAndRefuseUnknownFlags) {
  for (const Words& start :
       {command("rfaas", {}), command("rfaas", {"run"}), command("rfaas", {"devices"}),
        command("warm_benchmarker", {}), command("cold_benchmarker", {}),
        command("parallel_invocations", {}), command("rfaas_demo", {})}) {
    SCOPED_TRACE(start.back());
    EXPECT_PRED2(has, output_of(run(in_shell(R"("$@" --help)", start))), "Usage");
    EXPECT_PRED2(has, output_of(run(in_shell(R"("$@" --version)", start))), RFAAS_VERSION);
    expect_failure(run(in_shell(R"("$@" --nonsense)", start)), 2, "nonsense");
  }
}

TEST(Cli, NamesItsSubcommandsWhenNoneFits) {
  expect_failure(run(command("rfaas", {})), 2, "run, devices");
  expect_failure(run(command("rfaas", {"devcies"})), 2, "did you mean devices?");
}

TEST(Run, CarriesBinaryInputOfAnySizeFromStdinToStdout) {
  for (const char* transport : {"shm", "tcp"}) {
    for (const std::size_t size : {0U, 1U, 3'000'001U}) {
      const std::string input = binary(size);
      const Words piped = in_shell(R"(cat | "$@")", rfaas_run("echo", {"--transport", transport}));
      EXPECT_TRUE(output_of(run(piped, {.input = input})) == input) << transport << ' ' << size;
    }
  }
}

TEST(Run, TakesADashForStdinAndStdout) {
  const Words words = rfaas_run("reverse", {"--input", "-", "--output", "-"});
  EXPECT_EQ(output_of(run(words, {.input = "desserts"})), "stressed");
}

TEST(Run, MayWriteOverItsOwnInputFile) {
  const TemporaryFolder folder;
  const std::string file = folder.write("text", "desserts");
  EXPECT_EQ(output_of(run(rfaas_run("reverse", {"--input", file, "--output", file}))), "");
  EXPECT_EQ(read_file(file), "stressed");
}

TEST(Run, HasRoomForAResultFarLargerThanItsInput) {
  const std::string sixteen_mebibytes("\0\0\0\1\0\0\0\0", 8);
  const Finished finished = run(rfaas_run("generate", {}, "helpful"), {.input = sixteen_mebibytes});
  EXPECT_EQ(output_of(finished).size(), 16U << 20);
}

TEST(Run, NamesTheFlagAndTheSizeWhenTheResultDoesNotFit) {
  expect_failure(run(rfaas_run("echo", {"--max-output", "1k"}), {.input = binary(1025)}), 1,
                 "--max-output 1025");
}

TEST(Run, KeepsWhatAFunctionPrintsOutOfTheResult) {
  const Finished finished = run(rfaas_run("print", {}, "helpful"), {.input = "hello"});
  EXPECT_EQ(output_of(finished), "");
  EXPECT_PRED2(has, finished.errors, "out hello");
}

TEST(Run, LeavesTheOutputFileAsItWasWhenTheFunctionFails) {
  const TemporaryFolder folder;
  const std::string file = folder.write("result", "precious");
  expect_failure(run(rfaas_run("aborts", {"--output", file}, "misbehaving")), 1, "aborts");
  EXPECT_EQ(read_file(file), "precious");
}

TEST(Run, LeavesTheOutputFileAsItWasWhenTheDiskFillsInGuest) {
  const TemporaryFolder disk;
  const std::string line = fmt::format(
      R"sh(mount -t tmpfs -o size=64k none '{0}' && cd '{0}' && printf precious >result &&
           {{ "$@"; echo "$? $(ls -A) $(cat result)"; }})sh",
      disk.path().string());
  Words words = in_shell(line, rfaas_run("echo", {"--output", "result"}));
  words.insert(words.begin(), {"unshare", "--mount"});
  const Finished finished = run(words, {.input = binary(200'000)});
  EXPECT_EQ(finished.output, "1 result precious\n");
  EXPECT_PRED2(has, finished.errors, "No space left");
}

TEST(Run, ReportsAFullDiskAndAClosedPipeOnStdout) {
  const ProcessOptions large{.input = binary(2'000'000)};
  expect_failure(run(in_shell(R"("$@" >/dev/full)", rfaas_run("echo")), large), 1, "No space left");
  expect_failure(run(in_shell(R"("$@" | true)", rfaas_run("echo")), large), 1, "Broken pipe");
}

TEST(Run, StopsAFunctionAtTheTimeout) {
  const Words flags{"--timeout", "0.05", "--max-output", "8"};
  expect_failure(run(rfaas_run("loops", flags, "misbehaving")), 1, "loops");
}

TEST(Run, NamesWhatIsMissing) {
  const TemporaryFolder folder;
  expect_failure(run(rfaas_run("ecko")), 1, "echo");
  expect_failure(run(rfaas_run("echo", {}, "absent")), 1, "libabsent.so");
  expect_failure(run(rfaas_run("echo", {"--input", folder / "gone"})), 1, "gone");
  expect_failure(run(rfaas_run("echo", {"--input", folder.path()})), 1, "Is a directory");
  expect_failure(run(rfaas_run("aborts", {"--output", folder / "no/file"}, "misbehaving")), 1,
                 "no/file");
}

TEST(Run, RefusesWrongUsage) {
  expect_failure(run(command("rfaas", {"run", library("functions")})), 2, "FUNCTION");
  for (const Words& flags :
       {Words{"--transport", "pigeon"}, Words{"--max-output", "much"}, Words{"--timeout", "-1"},
        Words{"--memory", "0"}, Words{"--output", ""}, Words{"--resource-manager", "no-port"},
        Words{"--executors-database", "nodes.json", "--resource-manager", "127.0.0.1:1"}}) {
    expect_failure(run(rfaas_run("echo", flags)), 2, flags.front());
  }
}

TEST(Run, ReachesAClusterThroughADatabaseOrItsResourceManager) {
  const TemporaryFolder home;
  const Manager node(home);
  const std::string database = database_of(home, {&node});
  const auto reverse = [&](const std::string& flag, const std::string& value) {
    return run(rfaas_run("reverse", {flag, value, "--key-file", key_file(home)}), {.input = "ab"});
  };
  EXPECT_EQ(output_of(reverse("--executors-database", database)), "ba");

  Process cluster(command("resource_manager", {"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
                                               "--key-file", key_file(home), "-i", database}));
  const std::string address = cluster.wait_for_line("listening on ");
  EXPECT_TRUE(eventually([&] { return reverse("--resource-manager", address).output == "ba"; }));
}

TEST(Run, FitsItsDefaultRoomIntoTheUsualLockedMemoryLimitInGuest) {
  const std::string limited =
      R"(ulimit -l 8192; exec setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock "$@")";
  for (const std::size_t size : {5U, 1'500'000U}) {
    const std::string input = binary(size);
    const Words words = in_shell(limited, rfaas_run("echo", {"--transport", "verbs"}));
    EXPECT_TRUE(output_of(run(words, {.input = input})) == input) << size;
  }
}

TEST(Devices, WritesADatabaseThatLoadsBack) {
  const TemporaryFolder folder;
  const std::string printed = output_of(run(command("rfaas", {"devices"})));
  EXPECT_EQ(output_of(run(command("rfaas", {"devices", "--json"}))), printed);
  EXPECT_EQ(output_of(run(command("rfaas", {"devices", "--output", folder / "devices"}))), "");
  EXPECT_EQ(read_file(folder / "devices"), printed);
  EXPECT_EQ(settings::device_address("lo", folder / "devices"), "127.0.0.1");
}

TEST(Devices, ListsTheRdmaDeviceFirstInGuest) {
  const TemporaryFolder folder;
  const auto entries = settings::load_device_database(
      folder.write("devices", output_of(run(command("rfaas", {"devices"})))));
  ASSERT_FALSE(entries.empty());
  EXPECT_EQ(entries.front().name, "rxe0");
}

}  // namespace
}  // namespace rfaas::test
