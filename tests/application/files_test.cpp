// Data travels with a lease, is cached by its content, and cannot be harmed or do harm.

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>

#include "tests/application/site.hpp"

namespace rfaas::test {
namespace {

namespace fs = std::filesystem;

/// The files that a node has stored.
std::size_t stored_files(const fs::path& temporary) {
  std::size_t count = 0;
  for (const fs::path& folder : fs::directory_iterator(temporary)) {
    if (!folder.filename().string().starts_with(".rfaas-cache")) continue;
    count += static_cast<std::size_t>(std::distance(fs::directory_iterator(folder), {}));
  }
  return count;
}

std::uint64_t bytes_written_by(pid_t process) {
  const std::string io = read_file(fmt::format("/proc/{}/task/{}/io", process, process));
  return std::stoull(io.substr(io.find("wchar: ") + 7));
}

TEST_P(AnyNode, FilesAndFoldersAppearUnderTheirOwnNamesAndAReplacementGetsTheSame) {
  make(R"(mkdir -p in/data/deep in/data/empty; echo one >in/data/deep/a; : >in/data/nothing
       echo two >'in/a b $x'; ln -s deep/a in/data/link; ln -s deep in/data/folder-link
       printf '#!/bin/sh\necho ran' >in/tool; chmod +x in/tool)");
  const Lease lease =
      this->lease({.files = {user / "in/data/", user / "in/a b $x", user / "in/data/../tool"}});
  make("echo changed >in/data/deep/a");
  for (int executor = 0; executor < 2; ++executor) {
    EXPECT_EQ(
        shell(lease, "echo * data/*; cat data/link data/folder-link/a \"$RFAAS_FILES\"/a*; ./tool"),
        "a b $x data tool data/deep data/empty data/folder-link data/link data/nothing\n"
        "one\none\ntwo\nran\n");
    EXPECT_TRUE(fails_with([&] { call(lease, "crash"); }, ErrorCode::FunctionCrashed));
  }
  EXPECT_EQ(log.text(LogLevel::Warning), "");
}

TEST_P(AnyNode, AFunctionThatWritesToItsFileChangesNothingForALaterExecutor) {
  const LeaseOptions options{.files = {user.write("table", "right\n")}};
  const Lease first = lease(options);
  const std::string complaint = shell(first, "echo wrong >table");
  // Nothing stops root outside a sandbox.
  EXPECT_EQ(complaint.empty(), ::geteuid() == 0 && !is_isolated()) << complaint;
  EXPECT_TRUE(fails_with([&] { call(first, "crash"); }, ErrorCode::FunctionCrashed));
  EXPECT_EQ(shell(first, "cat table; echo wrong >table").substr(0, 6), "right\n");
  EXPECT_EQ(shell(lease(options), "cat table"), "right\n");
}

TEST_P(AnyNode, AFileLeftInTheScratchFolderIsMentioned) {
  if (is_isolated()) flags = {"--expose", user.write("exposed", "x")};
  shell(lease({.files = {user.write("input", "x")}}), "echo >result.txt");
  EXPECT_THAT(log.text(LogLevel::Warning), HasSubstr("which is removed: result.txt ("));
}

TEST_P(PlainNode, OnlyWhatChangedIsSentAgainAndTheCacheKeepsToItsSize) {
  constexpr std::size_t mib = std::size_t{1} << 20;
  flags = {"--library-cache", "14"};
  make("mkdir many; for n in $(seq 3000); do echo $((n % 700)) >many/$n; done");
  const LeaseOptions options{.files = {user / "many",
                                       user.write("large", std::string(9 * mib, 'x')),
                                       user.write("changing", std::string(mib, '0'))}};
  EXPECT_EQ(shell(lease(options), "cat many/* | wc -l; cat many/2999; wc -c <large"),
            "3000\n199\n9437184\n");
  for (const char letter : {'1', '2', '3'}) {
    const std::uint64_t before = bytes_written_by(manager->process().id());
    user.write("changing", std::string(mib, letter));
    EXPECT_EQ(shell(lease(options), "tail -c 1 changing"), std::string(1, letter));
    EXPECT_LT(bytes_written_by(manager->process().id()) - before, 2 * mib);
  }
  EXPECT_LE(stored_files(home / "tmp"), 700 + 4);
}

TEST_P(PlainNode, WhatCannotTravelIsRefusedWithTheReasonAndNothingReachesTheNode) {
  make(R"(mkdir outward dangling loop piped a b; echo secret >secret; ln -s ../secret outward/link
       ln -s gone dangling/link; ln -s . loop/self; mkfifo piped/pipe; echo 1 >a/same; echo 2 >b/same
       truncate -s 5G huge; mkdir -p deep/$(seq -s / 70))");
  const auto refuses = [&](const std::vector<fs::path>& files, std::string_view words) {
    return fails_with([&] { lease({.files = files}); }, ErrorCode::InvalidArgument, {words});
  };
  EXPECT_TRUE(
      refuses({user / "outward"}, "outward/link with the lease: it is a link that leads outside"));
  EXPECT_TRUE(refuses({user / "dangling"}, "a link that leads nowhere"));
  EXPECT_TRUE(refuses({user / "loop"}, "a link to a folder that holds it"));
  EXPECT_TRUE(
      refuses({user / "piped"}, "piped/pipe with the lease: it is a device, pipe or socket"));
  EXPECT_TRUE(refuses({"/dev/zero"}, "it is a device"));
  EXPECT_TRUE(refuses({user / "a/.."}, "its name is \"..\""));
  EXPECT_TRUE(refuses({"/"}, "no name of its own"));
  EXPECT_TRUE(refuses({""}, "has no name"));
  EXPECT_TRUE(refuses({user / "absent"}, "No such file"));
  EXPECT_TRUE(refuses({user / "a/same", user / "b/same"}, "has the same name"));
  EXPECT_TRUE(refuses({user / "huge"}, "at most 4 GiB"));
  EXPECT_TRUE(refuses({user / "deep"}, "64 parts"));
  // Each level has two links to the next.
  make(
      "for n in $(seq 17); do mkdir -p tree/$n; ln -s ../$((n + 1)) tree/$n/l; ln -s ../$((n + 1)) "
      "tree/$n/r; done; mkdir tree/18");
  EXPECT_TRUE(refuses({user / "tree"}, "at most 50000 files"));
  EXPECT_EQ(stored_files(home / "tmp"), 0);
  EXPECT_EQ(shell(lease({.files = {user / "outward", user / "secret"}}), "cat outward/link"),
            "secret\n");
}

TEST_P(PlainNode, AFullDiskIsNamedAndWhatHadArrivedIsGivenBack) {
  launcher = {
      "unshare", "-rm", "sh", "-c", R"(mount -t tmpfs -o size=2m none "$TMPDIR" && exec "$@")",
      "-"};
  const std::string fits = user.write("fits", std::string(1'500'000, 'x'));
  const std::string more = user.write("more", std::string(1'500'000, 'y'));
  EXPECT_TRUE(fails_with([&] { lease({.files = {fits, more}}); }, ErrorCode::SystemError,
                         {"node n1", home / "tmp", "No space left"}));
  EXPECT_EQ(shell(lease({.files = {more}}), "wc -c <more"), "1500000\n");
}

TEST_P(PlainNode, ATemporaryFolderThatRunsNoCodeIsPassedOver) {
  launcher = {
      "unshare", "-rm", "sh", "-c", R"(mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@")", "-"};
  EXPECT_THAT(shell(lease(), "echo $RFAAS_FILES"), Not(HasSubstr(home / "tmp")));
  manager->process().signal(SIGTERM);
  EXPECT_EQ(manager->process().wait(), 0);
}

TEST_P(PlainNode, LeasesGoOnWhenTheTemporaryFolderIsCleanedOrRemoved) {
  const LeaseOptions options{.files = {user.write("table", "right\n")}};
  const Lease first = lease(options);
  const auto has_a_spare = [&] { return descendants(manager->process().id()).size() == 4; };
  for (const bool again : {true, false}) {
    ASSERT_TRUE(eventually(has_a_spare));
    fs::remove_all(home / "tmp");
    if (again) fs::create_directory(home / "tmp");
    EXPECT_EQ(shell(lease(options), "cat table"), "right\n");
    EXPECT_TRUE(fails_with([&] { call(first, "crash"); }, ErrorCode::FunctionCrashed));
    EXPECT_EQ(shell(first, "cat table"), "right\n");
  }
  manager->process().signal(SIGTERM);
  manager->process().signal(SIGINT);
  EXPECT_EQ(manager->process().wait(), 0);
}

TEST(Uploads, ShowProgressOnATerminalOnly) {
  const TemporaryFolder user;
  const std::string command =
      fmt::format("{} run {} process_id --file {} </dev/null", program("rfaas"), library("probing"),
                  user.write("large", std::string(20 << 20, 'x')));
  EXPECT_THAT(run({"script", "-qec", command, "/dev/null"}).output,
              HasSubstr("\rrfaas: sending 20"));
  EXPECT_EQ(run({"sh", "-c", command}).errors, "");
}

}  // namespace
}  // namespace rfaas::test
