// Errors say where a function was, output says whose it is, and the usual tools work.

#include <fmt/core.h>

#include "tests/application/site.hpp"

namespace rfaas::test {
namespace {

using testing::ContainsRegex;

std::string error_of(const Lease& lease, std::string_view function,
                     const CallOptions& options = {}) {
  try {
    return "no error, but " + call(lease, function, "", options);
  } catch (const Error& error) {
    return fmt::format("{}: {}", to_string(error.code()), error.what());
  }
}

/// "probing.c:N", for the line that has this text.
std::string line_with(std::string_view text) {
  const std::string source = read_file(source_file("tests/application/probing.c"));
  return fmt::format("probing.c:{}",
                     std::ranges::count(source.substr(0, source.find(text)), '\n') + 1);
}

TEST_P(AnyNode, ACrashHasItsBacktraceWithInlinedFunctionsFilesAndLines) {
  const Lease lease = this->lease({.cores = 2});
  EXPECT_THAT(
      error_of(lease, "crash"),
      ContainsRegex(fmt::format("^FunctionCrashed.*SIGSEGV[^\n]*\n  in read_cell at [^\n]*{}\n"
                                "  in sum_cells[^\n]*{}\n  in crash at [^\n]*{}$",
                                line_with("The fault is"), line_with("return read_cell"),
                                line_with("FUNCTION(crash)"))));
  EXPECT_THAT(error_of(lease, "overflow"),
              ContainsRegex("stack overflow.*in descend[^\n]*probing.c:[0-9]+ \\([0-9]+ times\\)"));
  EXPECT_THAT(error_of(lease, "overflow_on_thread"), HasSubstr("in descend"));
}

TEST_P(PlainNode, SoHasAnAbortACallThroughNullAndALibraryWithNoLines) {
  const Lease lease = this->lease();
  EXPECT_THAT(error_of(lease, "give_up"),
              ContainsRegex("SIGABRT.*in give_up at [^\n]*" + line_with("FUNCTION(give_up)")));
  EXPECT_THAT(error_of(lease, "call_null"),
              ContainsRegex("in call_null at [^\n]*" + line_with("FUNCTION(call_null)")));
  make(
      "$CC $PROBING -s -o stripped.so; echo '__attribute__((constructor)) void early() { *(int*)0 "
      "= 1; }' >early.c; $CC early.c -o early.so");
  EXPECT_THAT(error_of(this->lease({.library = user / "stripped.so"}), "crash"),
              HasSubstr("in crash in stripped.so+0x"));
  EXPECT_TRUE(fails_with([&] { this->lease({.library = user / "early.so"}); },
                         ErrorCode::LibraryNotLoadable, {"in early at ", "early.c:1"}));
}

TEST_P(AnyNode, ATimeoutSaysWhereTheFunctionWas) {
  const Lease lease = this->lease({.cores = 2});
  EXPECT_THAT(error_of(lease, "hang", {.worker = 1, .timeout = 500ms}),
              ContainsRegex("^Timeout.*executor was stopped\n.*in wait_a_while at [^\n]*" +
                            line_with("sleep(600)") + "\n  in hang at"));
  EXPECT_EQ(shell(lease, "echo again"), "again\n");
}

TEST_P(AnyNode, OutputSaysWhichWorkerProcessAndNodeItCameFrom) {
  for (const bool separate : {false, true}) {
    const Lease lease = this->lease({.cores = 2, .process_per_worker = separate});
    for (const unsigned worker : {0U, 1U}) {
      const std::string word = fmt::format("{}-{}", separate, worker);
      call(lease, "say", word, {.worker = worker});
      const std::string process =
          is_isolated() ? "[0-9]+" : call(lease, "process_id", "", {.worker = worker});
      for (const std::string& line :
           {"printf " + word + " and puts", "stderr " + word, "write " + word}) {
        ASSERT_TRUE(log.gets(LogLevel::FunctionOutput, line));
        EXPECT_THAT(log.text(LogLevel::FunctionOutput),
                    ContainsRegex(fmt::format("worker {}, process {}, node {}: {}\n", worker,
                                              process, lease.node(), line)));
      }
    }
  }
}

TEST_P(PlainNode, OutputThatIsRedirectedStaysPlainAndAChildsNamesAllTheWorkers) {
  const Lease lease = this->lease({.cores = 2});
  call(lease, "redirect");
  call(lease, "say", "x");
  EXPECT_EQ(shell(lease, "cat redirected; echo child >/proc/$PPID/fd/2"),
            "kept\nprintf x and puts\nwrite x\n");
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "workers 0-1, process "));
}

TEST_P(PlainNode, AFunctionMayCloseItsOutputAndADependencyMayPrintWideCharacters) {
  EXPECT_EQ(call(lease({.cores = 2}), "close_output"), "-1");
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "last words"));
  EXPECT_THAT(log.text(LogLevel::FunctionOutput), Not(HasSubstr("workers")));

  user.write("wide.c", "#include <wchar.h>\nint helper(void) { return wprintf(L\"wide\\n\"); }");
  make("$CC wide.c -o libwide.so; $CC -DWITH_HELPER $PROBING -o f.so $PWD/libwide.so");
  EXPECT_EQ(call(lease({.library = user / "f.so", .cores = 2}), "helped"), "5");
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "wide"));
}

TEST_P(AnyNode, GdbShowsTheSourceAndMayPauseForLongerThanAnyTimeout) {
  client_options.peer_timeout = 1s;
  if (is_isolated()) flags = {"--expose", user.path()};
  const Lease lease = this->lease();
  const std::string signal = user / "go";
  Future pending = lease.function("wait_for_file").async(signal, {});
  ASSERT_TRUE(log.gets(LogLevel::FunctionOutput, "waiting"));
  const std::string line = log.text(LogLevel::FunctionOutput);
  const std::string process = std::to_string(std::stoi(line.substr(line.find("process ") + 8)));
  const Finished gdb = run({"gdb", "-nx", "-q", "-batch", "-iex", "set debuginfod enabled off",
                            "-iex", "set debug-file-directory", "-p", process, "-ex",
                            "list wait_for_file,+6", "-ex", "shell sleep 1.5"});
  EXPECT_THAT(gdb.output, HasSubstr("while (access(path")) << gdb.errors;
  user.write("go", "");
  EXPECT_EQ(pending.get(), 0);
}

TEST_P(PlainNode, OutputNamesASandboxedProcessThoughItsKeeperIsSlow) {
  // The first run tries the sandbox out. The second starts the executor that gets the lease.
  const std::string bwrap = user.write("bwrap", R"(#!/bin/sh
      mkdir "$0.1" 2>/dev/null || ! mkdir "$0.2" 2>/dev/null || kill -STOP $PPID
      PATH=${PATH#*:} exec bwrap "$@")");
  std::filesystem::permissions(bwrap, std::filesystem::perms::owner_all);
  launcher = {"sh", "-c", R"(PATH=$0:$PATH exec "$@")", user.path()};
  flags = {"--sandbox", "bubblewrap"};
  const Lease lease = this->lease();
  call(lease, "say", "x");
  ASSERT_TRUE(log.gets(LogLevel::FunctionOutput, "write x"));
  EXPECT_THAT(log.text(LogLevel::FunctionOutput), Not(HasSubstr("process 0,")));
  EXPECT_TRUE(std::filesystem::exists(bwrap + ".2"));
}

TEST_P(PlainNode, ValgrindFindsAFaultInAFunction) {
  call(lease({.load_timeout = hang_timeout, .wrapper = {"valgrind", "--read-inline-info=no"}}),
       "read_freed");
  EXPECT_THAT(log.text(LogLevel::FunctionOutput),
              ContainsRegex("Invalid read.*read_freed \\(" + line_with("memory[size]") +
                            ".*ERROR SUMMARY"));
}

}  // namespace
}  // namespace rfaas::test
