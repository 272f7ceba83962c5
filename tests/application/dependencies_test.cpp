// A library's dependencies reach the node if it lacks them, however the loader finds them here.

#include <elf.h>
#include <fmt/core.h>

#include <cstring>

#include "tests/application/site.hpp"

namespace rfaas::test {
namespace {

/// A command that builds a library whose `helper` returns this expression.
std::string helper(const std::string& result, const std::string& output) {
  return "echo 'int deep(void); int helper(void) { return " + result + "; }' | $CC -xc - -o " +
         output + "; ";
}
const std::string helped = "$CC -DWITH_HELPER $PROBING -o ";

TEST_P(AnyNode, DependenciesKeepTheirLayoutThroughOriginLinksAndFurtherDependencies) {
  make(
      "mkdir -p bin lib/deeper; echo 'int deep(void) { return 41; }' | $CC -xc - -o "
      "lib/deeper/libdeep.so; " +
      helper("deep() + 1",
             "lib/libhelper.so.1.2 -Wl,-soname,libhelper.so.1 -Llib/deeper -ldeep "
             "-Wl,-rpath,'$ORIGIN/deeper'") +
      "ln -s libhelper.so.1.2 lib/libhelper.so.1; " + helped +
      "bin/f.so -xnone lib/libhelper.so.1 -Wl,-rpath,'$ORIGIN/../lib'");
  const Lease lease = this->lease({.library = user / "bin/f.so"});
  EXPECT_EQ(call(lease, "helped"), "42");
  EXPECT_EQ(shell(lease, "cd $RFAAS_FILES/../lib; echo */* */*/*"),
            "bin/f.so lib/deeper lib/libhelper.so.1 lib/deeper/libdeep.so\n");
}

TEST_P(AnyNode, AReplacementGetsTheSameDependencyHoweverItIsNamedThoughItHasBeenRebuilt) {
  for (const std::string way :
       {"-L. -lhelper -Wl,--enable-new-dtags,-rpath,$PWD",
        "-L. -lhelper -Wl,--disable-new-dtags,-rpath,$PWD", "$PWD/libhelper.so"}) {
    if (GetParam() == "container" && way.starts_with("-L. -lhelper -Wl,--dis")) continue;
    make(fmt::format("{}{}f.so {}", helper("1", "libhelper.so"), helped, way));
    const Lease lease = this->lease({.library = user / "f.so"});
    EXPECT_EQ(call(lease, "helped"), "1") << way;
    make(helper("2", "new.so") + "cat new.so >libhelper.so; echo >f.so");
    EXPECT_TRUE(fails_with([&] { call(lease, "crash"); }, ErrorCode::FunctionCrashed));
    EXPECT_EQ(call(lease, "helped"), "1") << way;
    EXPECT_EQ(shell(lease, "echo $LD_PRELOAD $LD_LIBRARY_PATH").find("/lib"), std::string::npos);
  }
}

// The dependency has an undefined variable and a weak function, which the library defines.
TEST_P(AnyNode, ALibraryAndItsDependenciesBindToEachOtherHoweverTheyAreNamed) {
  user.write("helper.c", R"(extern int tens; int* address = &tens;
                            __attribute__((weak)) int ones(void) { return 1; }
                            int helper(void) { return *address + ones(); })");
  user.write("more.c", "int tens = 20; int ones(void) { return 2; }");
  for (const std::string way : {"-L. -lhelper -Wl,--disable-new-dtags,-rpath,$PWD:'$ORIGIN'",
                                "$PWD/libhelper.so -Wl,-rpath,'$ORIGIN'"}) {
    make(fmt::format("$CC helper.c -o libhelper.so; {}f.so more.c {}", helped, way));
    const Lease lease = this->lease({.library = user / "f.so"});
    EXPECT_EQ(call(lease, "helped"), "22") << way;
    EXPECT_EQ(shell(lease, "echo *"), "*\n") << way;
  }
}

TEST_P(PlainNode, ADependencyUnderTheLibrarysFolderStaysTheNodesUnlessOriginLeadsToIt) {
  make("mkdir venv; " + helper("1", "venv/libhelper.so") + helped +
       "f.so -Lvenv -lhelper -Wl,-rpath,'$ORIGIN':$PWD/venv");
  EXPECT_EQ(shell(lease({.library = user / "f.so"}), "cd $RFAAS_FILES/../lib; echo *"), "f.so\n");
}

TEST_P(PlainNode, TheClientsLibraryPathCountsAndWhatTheClientLacksIsLeftToTheNode) {
  make("mkdir mine nodes; " + helper("1", "mine/libhelper.so") + helper("2", "nodes/libhelper.so") +
       helped + "f.so -Lmine -lhelper");
  launcher = {"env", "LD_LIBRARY_PATH=" + user / "nodes"};
  EXPECT_EQ(call(lease({.library = user / "f.so"}), "helped"), "2");
  const auto result_with = [&](const std::string& folder, const Words& function) {
    Words command{
        program("rfaas"), "run",          "--executors-database", database_of(home, {&*manager}),
        "--key-file",     key_file(home), user / "f.so",          function[0]};
    return run(command, {.input = function[1], .environment = {"LD_LIBRARY_PATH=" + user / folder}})
        .output;
  };
  EXPECT_EQ(result_with("mine", {"helped", ""}), "1");
  EXPECT_EQ(result_with("nodes", {"shell", "cd $RFAAS_FILES/../lib; echo *"}), "f.so\n");
}

TEST_P(AnyNode, OpenMpTravelsIfItMustAndKeepsToTheWorkersCores) {
  make(
      "echo 'int omp_get_max_threads(void); int helper(void) { return omp_get_max_threads(); }' "
      ">omp.c; " +
      helped + "f.so omp.c -fopenmp");
  EXPECT_EQ(call(lease({.library = user / "f.so"}), "helped"), "1");
  EXPECT_EQ(call(lease({.library = user / "f.so", .cores = 3, .cores_per_worker = 3}), "helped"),
            "3");
  const Lease told = lease({.library = user / "f.so", .environment = {{"OMP_NUM_THREADS", "5,2"}}});
  EXPECT_EQ(call(told, "helped"), "5");
  EXPECT_EQ(shell(told, "echo $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS"), "5 5\n");
}

TEST_P(AnyNode, ALibraryBuiltWithAddressSanitizerLoadsAndReports) {
  make("$CC -fsanitize=address $PROBING -o f.so");
  const Lease lease = this->lease({.library = user / "f.so"});
  EXPECT_EQ(shell(lease, "echo [$LD_PRELOAD]"), "[]\n");
  EXPECT_TRUE(fails_with([&] { call(lease, "read_freed"); }, ErrorCode::FunctionCrashed,
                         {"in read_freed"}));
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "heap-use-after-free"));
}

// The later release is the whole static C++ runtime, with the system's versions and one more.
TEST_P(AnyNode, TheCppRuntimeIsReplacedByALaterReleaseAndNotByAnEarlier) {
  make(R"(mkdir earlier later; echo 'int helper(void) { return 7; }' >helper.c
       $CC helper.c -o earlier/libstdc++.so.6 -Wl,-soname,libstdc++.so.6
       $CC $PROBING -o earlier/f.so -Wl,--no-as-needed earlier/libstdc++.so.6 -Wl,-rpath,'$ORIGIN'
       readelf -W --dyn-syms $(gcc -print-file-name=libstdc++.so) | awk -F '@@' '
         NF == 2 { sub(/.* /, "", $1); names[$2] = names[$2] " " $1 ";" }
         END { for (version in names) print version " {" names[version] " };" }' >versions
       echo 'LATER_1 { helper; }; LATER_2 {}; LATER_3 {}; LATER_4 {}; LATER_5 {};' >>versions
       $CC helper.c -o later/libstdc++.so.6 -Wl,-soname,libstdc++.so.6,--version-script=versions \
         -Wl,--whole-archive $(gcc -print-file-name=libstdc++.a) -Wl,--no-whole-archive -lm -lgcc_s -s
       $CC -DWITH_HELPER $PROBING -o later/f.so later/libstdc++.so.6 -Wl,-rpath,'$ORIGIN')");
  EXPECT_EQ(call(lease({.library = user / "later/f.so"}), "helped"), "7");
  EXPECT_EQ(
      shell(lease({.library = user / "earlier/f.so", .environment = {{"A", "1"}}}), "echo $A"),
      "1\n");
}

TEST_P(AnyNode, ANodeWithAnotherProcessorOrAnOlderGlibcIsRefusedWithBothNamed) {
  std::string bytes = read_file(library("probing"));
  const Elf64_Half machine = EM_RISCV;
  std::memcpy(&bytes[offsetof(Elf64_Ehdr, e_machine)], &machine, sizeof machine);
  EXPECT_TRUE(fails_with([&] { lease({.library = user.write("other.so", bytes)}); },
                         ErrorCode::LibraryNotLoadable, {"riscv, and the node is "}));

  make("mkdir future; echo 'GLIBC_2.99 { global: helper; };' >versions; " +
       helper("1", "future/libm.so.6 -Wl,-soname,libm.so.6,--version-script=versions") + helped +
       "f.so future/libm.so.6");
  EXPECT_TRUE(fails_with([&] { lease({.library = user / "f.so"}); }, ErrorCode::LibraryNotLoadable,
                         {"needs glibc 2.99, and the node has glibc 2."}));
}

TEST_P(PlainNode, ADependencyThatNeedsANewerGlibcGivesWayToTheNodesOwnOrIsNamed) {
  make(
      "mkdir future mine nodes; echo 'GLIBC_2.99 { global: deep; };' >versions; echo 'int "
      "deep(void) { return 1; }' | "
      "$CC -xc - -o future/libm.so.6 -Wl,-soname,libm.so.6,--version-script=versions; " +
      helper("deep()", "mine/libhelper.so -xnone future/libm.so.6") +
      helper("2", "nodes/libhelper.so") + helped +
      "f.so -Lmine -lhelper -Wl,-rpath,'$ORIGIN/mine'");
  EXPECT_EQ(
      call(lease({.library = user / "f.so", .environment = {{"LD_LIBRARY_PATH", user / "nodes"}}}),
           "helped"),
      "2");
  EXPECT_TRUE(fails_with([&] { lease({.library = user / "f.so"}); }, ErrorCode::LibraryNotLoadable,
                         {"libhelper.so needs glibc 2.99, and the node has glibc 2."}));
}

}  // namespace
}  // namespace rfaas::test
