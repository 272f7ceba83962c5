#include <gmock/gmock.h>

#include <array>
#include <fstream>

#include "base/os/files.hpp"
#include "common/program/command_line.hpp"
#include "common/program/log.hpp"
#include "common/reports/cluster_reports.hpp"
#include "common/settings/json.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::program {
namespace {

using reports::Cell;
using reports::format_time;
using reports::parse_time;
using reports::Table;
namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Arguments parse(const std::vector<std::string>& words) {
  return CommandLine("tool", "Does a thing.")
      .positional("FILE", "What to read")
      .optional_positional("OTHER", "Something more")
      .option("s,size", "SIZE", "How much")
      .option("hot-timeout", "MS", "How long")
      .flag("v,verbose", "Say more")
      .parse(words);
}

std::string complaint(const auto& action) {
  try {
    static_cast<void>(action());
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no error";
}

TEST(CommandLine, ReadsFlagsAndPositionalsInAnyOrder) {
  const Arguments arguments =
      parse({"-vs", "1", "a,b", "--size=0xFFF", "--hot-timeout", "-1", "--", "-x"});
  EXPECT_TRUE(arguments.has("verbose"));
  EXPECT_EQ(arguments.size("size"), 4095U);
  EXPECT_THAT(arguments.all("size"), ElementsAre("1", "0xFFF"));
  EXPECT_EQ(arguments.integer<int>("hot-timeout", -1), -1);
  EXPECT_EQ(arguments.text("FILE"), "a,b");
  EXPECT_EQ(arguments.text("OTHER"), "-x");
  EXPECT_FALSE(parse({"-", "--verbose=false"}).has("verbose"));
  EXPECT_EQ(parse({"a"}).size("size"), std::nullopt);
  EXPECT_EQ(parse({"a", "-s", "0.1"}).seconds("size"), 100ms);
}

TEST(CommandLine, AWrongShapeSaysWhatIsWrong) {
  EXPECT_THAT(complaint([] { return parse({}); }), HasSubstr("FILE is missing (see tool --help)"));
  EXPECT_THAT(complaint([] { return parse({"a", "b", "c"}); }), HasSubstr("\"c\" is not expected"));
  EXPECT_THAT(complaint([] { return parse({"a", "--size"}); }), HasSubstr("--size needs a value"));
  EXPECT_THAT(complaint([] { return parse({"a", "--hot_timeout", "1"}); }),
              HasSubstr("did you mean --hot-timeout?"));
}

TEST(CommandLine, AWrongValueNamesItsFlag) {
  const auto with = [](const char* value) { return parse({"a", "-s", value}); };
  EXPECT_EQ(complaint([&] { return with("256").integer<std::uint8_t>("size", 1); }),
            "--size must be a whole number from 1 to 255, not \"256\"");
  EXPECT_THAT(complaint([&] { return with("-1").integer<std::uint64_t>("size"); }),
              HasSubstr("--size must"));
  EXPECT_THAT(complaint([&] { return with("1x").size("size"); }), HasSubstr("such as 4095"));
  EXPECT_THAT(complaint([&] { return with("2k").size("size", 0, 1024); }),
              HasSubstr("at most 1 KiB"));
  EXPECT_THAT(complaint([&] { return with("nan").seconds("size"); }), HasSubstr("seconds"));
  EXPECT_THAT(complaint([&] { return with("c").choice("size", {"a", "b"}); }),
              HasSubstr("one of a, b"));
  EXPECT_THAT(complaint([&] { return with("host").address("size"); }), HasSubstr("HOST:PORT"));
}

TEST(Main, TurnsEachEndingIntoItsExitStatus) {
  const auto run = [](const char* word) {
    const std::array argv{"tool", word};
    return run_main("tool", 2, argv.data(), [](Words words) -> int {
      if (parse({words.begin(), words.end()}).text("FILE") == "bad")
        throw std::runtime_error("it broke");
      return 0;
    });
  };
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const std::array statuses{run("good"), run("--help"), run("--version"), run("bad"),
                            run("--what")};
  const std::string out = testing::internal::GetCapturedStdout();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("tool: it broke\n"));
  EXPECT_THAT(out, AllOf(HasSubstr("FILE [OTHER]"), HasSubstr("-s, --size SIZE"),
                         HasSubstr("tool " RFAAS_VERSION)));
  EXPECT_THAT(statuses, ElementsAre(0, 0, 0, 1, 2));
}

TEST(Log, AnEntryStaysOnOneLine) {
  testing::internal::CaptureStderr();
  log::debug("hidden");
  log::info("node {}", "a\nerror: {forged}");
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_THAT(text, testing::EndsWith("info: node a\\x0aerror: {forged}\n"));
  EXPECT_EQ(std::ranges::count(text, '\n'), 1);
}

TEST(Files, AReplacedFileKeepsItsLinkAndModeAndAnOpenReaderItsContent) {
  const test::TemporaryFolder scratch;
  const fs::path file = scratch.write("file", "old");
  fs::permissions(file, fs::perms(0640));
  fs::create_symlink(file, scratch.path() / "link");
  std::ifstream reader(file);
  base::write_file_atomically(scratch.path() / "link", "new");

  std::string seen;
  reader >> seen;
  EXPECT_EQ(seen, "old");
  EXPECT_EQ(test::read_file(scratch / "file"), "new");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0640));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 2);
  EXPECT_THROW(base::write_file_atomically(scratch.path() / "no/folder", ""), std::system_error);
}

TEST(Table, TextStaysTextInEveryForm) {
  Table table({"name", "free_cores"});
  table.add({"=1+1,\"\n", -5});
  table.add({"\u00E9", Cell(1024).shown_as("1k")});
  table.add({Cell(), Cell(0.5, 2)});
  EXPECT_EQ(table.text(),
            "NAME        FREE CORES\n"
            "=1+1,\"\\x0a          -5\n"
            "\u00E9                   1k\n"
            "-                 0.50\n");
  EXPECT_EQ(table.csv(), "name,free_cores\n\"'=1+1,\"\"\n\",-5\n\u00E9,1024\n,0.50\n");
  EXPECT_EQ(settings::parse_json(table.json()).children.at(0).children.at(0).text, "=1+1,\"\n");
  EXPECT_EQ(table.json(2), R"({"name": null, "free_cores": 0.50})");
}

TEST(Times, ReadOnlyInAFormThatCannotBeMistaken) {
  EXPECT_EQ(format_time(parse_time("2026-01-31")), "2026-01-31T00:00:00Z");
  EXPECT_EQ(format_time(parse_time("2026-01-31 12:30")), "2026-01-31T12:30:00Z");
  EXPECT_EQ(parse_time("1970-01-01T00:01:01Z"), 61s);
  for (const char* text :
       {"", "01/02/2026", "31-01-26", "2026-02-30", "2026-01-31T12:00:00+02:00"}) {
    EXPECT_THROW(parse_time(text), Error) << text;
  }
}

}  // namespace
}  // namespace rfaas::program
