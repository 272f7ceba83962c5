#include <sys/stat.h>

#include <csignal>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, AFileThatCannotBeReadIsNamed) {
  ASSERT_EQ(::mkfifo((home / "pipe").c_str(), 0600), 0);
  const auto lease = [&](const std::string& file) {
    return [&, file] {
      static_cast<void>(client().lease({.library = file, .transport = GetParam()}));
    };
  };
  EXPECT_TRUE(fails_with(lease(home / "absent.so"), ErrorCode::LibraryNotFound,
                         {"absent.so", "No such file"}));
  EXPECT_TRUE(fails_with(lease(home.path()), ErrorCode::LibraryNotFound, {"not a regular file"}));
  EXPECT_TRUE(fails_with(lease(home / "pipe"), ErrorCode::LibraryNotFound, {"not a regular file"}));
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, AFileThatIsNoLibraryIsRefusedWithTheReason) {
  const std::string good = read_file(library("functions"));
  std::string foreign = good;
  foreign[18] = '\x15';  // e_machine: PowerPC.
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "empty"},
      {"int main() {}\n", "not a shared library"},
      {good.substr(0, 4096), "cut short"},  // A cut in the debugging sections would do no harm.
      {foreign, "another processor"},
      {read_file("/bin/true"), "executable"}};
  for (const auto& [content, reason] : files) {
    const LeaseOptions options{
        .library = home.write("odd.so", content), .cores = 4, .transport = GetParam()};
    EXPECT_TRUE(fails_with([&] { static_cast<void>(client().lease(options)); },
                           ErrorCode::LibraryNotLoadable, {"odd.so", reason}));
  }
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, AMissingDependencyOrSymbolComesWithTheLoadersMessage) {
  EXPECT_TRUE(fails_with(
      [&] { lease_of("missing_dependency"); }, ErrorCode::LibraryNotLoadable,
      {"libmissing_dependency.so", "libnowhere_to_be_found.so: cannot open shared object"}));
  EXPECT_TRUE(fails_with([&] { lease_of("missing_symbol"); }, ErrorCode::LibraryNotLoadable,
                         {"undefined symbol: defined_elsewhere"}));
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, ANameThatTheLibraryDoesNotItselfDefineAsAFunctionIsRefused) {
  const Lease lease = lease_of("helpful");
  // A typo, a function of its dependency, a variable of its own, and one of our own symbols.
  for (const char* name : {"ecko", "getpid", "exported_variable", "rfaas_export_echo", ""}) {
    EXPECT_TRUE(fails_with([&] { static_cast<void>(lease.function(name)); },
                           ErrorCode::FunctionNotFound,
                           {name, "libhelpful.so", "allowed_cpus", "classic_echo"}));
  }
  EXPECT_TRUE(fails_with([&] { static_cast<void>(lease.function("ecko")); },
                         ErrorCode::FunctionNotFound, {"did you mean"}));
  EXPECT_TRUE(echoes(lease));
}

TEST_P(EndToEnd, AResultTooLargeForItsBufferComesWithTheSizeNeeded) {
  const Lease lease = lease_of("helpful");
  const pid_t executor = executor_of(lease);
  rdmalib::Buffer<char> memory(lease.pool(), 200 * kib);
  for (const char* name : {"echo", "classic_echo"}) {
    for (const std::size_t size : {1UL, 100UL, 2 * kib, 100 * kib}) {
      std::ranges::fill(memory, '?');
      try {
        lease.function(name).execute(pattern(size), std::span(memory).first(size - 1));
        ADD_FAILURE() << name << " fitted " << size << " bytes into less";
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::OutputTooSmall) << error.what();
        EXPECT_EQ(error.size_needed(), size);
        EXPECT_NE(std::string(error.what()).find(std::to_string(size)), std::string::npos);
      }
      EXPECT_EQ(memory[size - 1], '?');
    }
  }
  EXPECT_EQ(executor_of(lease), executor);
}

TEST_P(EndToEnd, ABlockingCallThatFailsHasRunOnceWhateverItsMemory) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  gate.open();
  rdmalib::Buffer<char> pooled(lease.pool(), 8 * kib);
  std::string plain(pooled.size(), '\0');
  std::size_t calls = 0;
  for (const std::span<char> in : {std::span<char>(pooled), {pooled}, {plain}}) {
    std::ranges::fill(std::ranges::copy(gate.input(), in.begin()).out, in.end(), '\0');
    EXPECT_TRUE(
        fails_with([&] { lease.function("gated").execute(in, {}); }, ErrorCode::OutputTooSmall));
    EXPECT_TRUE(echoes(lease));
    EXPECT_EQ(gate.arrivals(), ++calls);
  }
}

TEST_P(EndToEnd, AFunctionThatThrowsFailsThatCallAlone) {
  const Lease lease = lease_of("misbehaving");
  const pid_t executor = executor_of(lease);
  const auto call = [&](const char* name, const std::string& in = {}) {
    return lease.function(name).async(std::string(in), {});
  };
  EXPECT_TRUE(fails_with(call("throws", "bad {luck} %s"), ErrorCode::FunctionFailed,
                         {"function throws", "bad {luck} %s"}));
  EXPECT_TRUE(
      fails_with(call("throws", std::string(100 * kib, 'x')), ErrorCode::FunctionFailed, {"xxxx"}));
  EXPECT_TRUE(
      fails_with(call("throws_a_number"), ErrorCode::FunctionFailed, {"not a std::exception"}));
  EXPECT_TRUE(fails_with(call("classic_throws"), ErrorCode::FunctionFailed, {"classic trouble"}));
  EXPECT_EQ(executor_of(lease), executor);
}

TEST_P(EndToEnd, AnInputThatIsNotAWholeNumberOfElementsIsRefused) {
  const Lease lease = lease_of("functions");
  EXPECT_TRUE(fails_with(lease.function("square").async(pattern(12), {}), ErrorCode::FunctionFailed,
                         {"12 bytes", "8-byte"}));
}

TEST_P(EndToEnd, AWrongKeyIsRefused) {
  const TemporaryFolder elsewhere;
  const Manager maker_of_another_key(elsewhere);
  const Client stranger = manager().client({.key_file = key_file(elsewhere)});
  EXPECT_TRUE(fails_with(
      [&] {
        static_cast<void>(
            stranger.lease({.library = library("functions"), .transport = GetParam()}));
      },
      ErrorCode::AccessDenied, {"key"}));
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, ANodeNeverLeasesMoreThanItHas) {
  flags = {"--memory", "2000"};
  EXPECT_TRUE(
      fails_with([&] { lease_of("functions", {.cores = 5}); }, ErrorCode::NoCapacity, {"5 cores"}));
  {
    const Lease most = lease_of("functions", {.cores = 3, .memory_mib = 1500, .hot_timeout = 0ms});
    EXPECT_TRUE(
        fails_with([&] { lease_of("functions", {.cores = 2}); }, ErrorCode::NoCapacity, {"free"}));
    EXPECT_TRUE(fails_with([&] { lease_of("functions", {.memory_mib = 501}); },
                           ErrorCode::NoCapacity, {"MiB"}));
    EXPECT_TRUE(echoes(lease_of("functions", {.memory_mib = 500})));
  }
  EXPECT_EQ(lease_of("functions", {.cores = 4, .memory_mib = 2000}).cores(), 4);
}

TEST_P(EndToEnd, NobodyListeningIsUnreachable) {
  Manager gone(home, "gone");
  gone.process().signal(SIGKILL);
  gone.process().wait();
  EXPECT_TRUE(fails_with(
      [&] {
        static_cast<void>(
            gone.client().lease({.library = library("functions"), .transport = GetParam()}));
      },
      ErrorCode::Unreachable, {"node gone", std::to_string(gone.port()), "refused"}));
}

TEST(Arguments, ThatMakeNoSenseAreRefused) {
  const Client client = Client::local();
  const std::string file = library("functions");
  for (const LeaseOptions& options : {LeaseOptions{}, LeaseOptions{.library = file, .cores = 0},
                                      LeaseOptions{.library = file, .min_cores = 2},
                                      LeaseOptions{.library = file, .hot_timeout = -2ms},
                                      LeaseOptions{.library = file, .load_timeout = 0ms}}) {
    EXPECT_TRUE(
        fails_with([&] { static_cast<void>(client.lease(options)); }, ErrorCode::InvalidArgument));
  }
  EXPECT_TRUE(fails_with([] { Client::local({.peer_timeout = 0ms}); }, ErrorCode::InvalidArgument,
                         {"peer_timeout"}));
  EXPECT_TRUE(fails_with([] { Future().get(); }, ErrorCode::InvalidArgument));
  EXPECT_TRUE(
      fails_with([] { parse_transport("pigeon"); }, ErrorCode::InvalidArgument, {"pigeon", "shm"}));
  const Lease lease = client.lease({.library = file});
  const char byte = 0;
  EXPECT_TRUE(
      fails_with([&] { lease.function("echo").execute(strided(&byte, 1UL << 40, 1UL << 40), {}); },
                 ErrorCode::InvalidArgument));
}

}  // namespace
}  // namespace rfaas::test
