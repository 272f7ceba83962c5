#include <gmock/gmock.h>

#include <random>

#include "common/settings/benchmark.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executor_manager.hpp"
#include "common/settings/executors_database.hpp"
#include "common/settings/json.hpp"
#include "common/settings/resource_manager.hpp"
#include "common/settings/source_text.hpp"
#include "rfaas/error.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::settings {
namespace {

using namespace std::literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view clean =
    R"({"executors": [{"node": "a", "address": "10.0.0.1", "port": 10000, "cores": 4, "memory": 512}]})";

std::string changed(std::string_view from, std::string_view to) {
  std::string text(clean);
  return text.replace(text.find(from), from.size(), to);
}

template <class Unit>
std::string bytes_of(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (std::size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof unit - 1 - i : i)));
    }
  }
  return bytes;
}

class Settings : public testing::Test {
 protected:
  std::filesystem::path file(std::string_view text) { return scratch_.write("file.json", text); }

  static std::string error_of(const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::InvalidSettings);
      return error.what();
    }
    return "no error";
  }
  std::string error_in(std::string_view text) {
    return error_of([&] { load_executors_database(file(text)); });
  }

 private:
  test::TemporaryFolder scratch_;
};

TEST_F(Settings, TheSamplesAgreeWithEachOther) {
  const std::filesystem::path samples = rfaas::test::source_file("config");
  const auto manager = load_resource_manager_settings(samples / "resource_manager.json");
  const auto node = load_executor_manager_settings(samples / "executor_manager.json");
  const auto benchmark = load_benchmark_settings(samples / "benchmark.json");
  const auto listed = load_executors_database(samples / "executors_database.json").at(0);
  const std::string host = device_address(manager.rdma_device, samples / "devices.json");
  EXPECT_EQ(node.resource_manager, (Address{host, manager.port}));
  EXPECT_EQ(listed.node, node.node_name);
  EXPECT_EQ(listed.port, node.port);
  EXPECT_EQ(listed.address, device_address(node.rdma_device, samples / "devices.json"));
  EXPECT_EQ(device_address(benchmark.rdma_device, samples / "client_devices.json"), loopback);
  EXPECT_LE(benchmark.memory_mib, listed.memory_mib);
}

TEST_F(Settings, FilesInTheOriginalsFormLoadWithTheirBlanksAndRetiredKeys) {
  const auto node = load_executor_manager_settings(file(R"({
    "config": {"rdma_device": "", "rdma_device_port": 7, "node_name": "n", "rdma-sleep": true,
      "resource_manager_address": "", "resource_manager_port": 0, "resource_manager_secret": 1},
    "executor": {"use_docker": false, "repetitions": 5, "warmup_iters": 0, "pin_threads": true}})"));
  EXPECT_EQ(node.port, 7);
  EXPECT_FALSE(node.resource_manager);
  EXPECT_TRUE(node.pin_threads);

  const auto manager = load_resource_manager_settings(file(R"({"config": {"rdma_device": "",
    "rdma_device_port": 0, "http_network_address": "", "http_network_port": 0, "rdma-threads": 1,
    "rdma-secret": 2, "rdma-sleep": false}})"));
  EXPECT_EQ(manager.http, (Address{"127.0.0.1", 0}));

  const auto benchmark = load_benchmark_settings(file(R"({
    "config": {"rdma_device": "d", "rdma_device_port": 1, "resource_manager_address": "[::1]",
      "resource_manager_port": 9},
    "benchmark": {"memory": 64, "pin_threads": false, "repetitions": 3, "warmup_repetitions": 0,
      "numcores": 2, "hot_timeout": -1}})"));
  EXPECT_EQ(benchmark.resource_manager, (Address{"::1", 9}));
  EXPECT_EQ(benchmark.hot_timeout, -1ms);
  EXPECT_EQ(benchmark.cores, 2U);
  EXPECT_EQ(benchmark.warmup_repetitions, 0U);

  EXPECT_EQ(load_executors_database(file(changed("10.0.0.1", ""))).at(0).address, loopback);
  EXPECT_THAT(load_device_database(file(R"({"configuration": {"authentication_credential": 0},
    "devices": [{"name": "d", "ip_address": "", "port": 0, "max_inline_data": 8,
      "default_receive_buffer_size": 16}]})")),
              ElementsAre(DeviceEntry{"d", "", 0, 8, 16}));
}

TEST_F(Settings, AFileReadsTheSameHoweverItWasSavedOrTyped) {
  for (const std::string& text :
       {"\xEF\xBB\xBF" + std::string(clean), changed(", ", ",\r\n"), changed("512", "512,"),
        changed("}]", "},],"), changed("{", "// one\r\n/* \"two\" *//**/{ # three\n"),
        changed("512", "512, /* } */ // ]\n"), changed("10000", "\" 10000 \""),
        changed("10000", "1e4"), changed("512", "512.0"),
        changed("{", R"({"version": 1, "_note": [], "$schema": "x",)"),
        std::string(clean) + "// no line break"}) {
    EXPECT_THAT(load_executors_database(file(text)),
                ElementsAre(ExecutorEntry{"a", "10.0.0.1", 10000, 4, 512}))
        << text;
  }
}

TEST_F(Settings, Utf16AndUtf32ReadInEitherOrderWithOrWithoutAMark) {
  for (const bool big_endian : {false, true}) {
    for (const std::size_t skipped : {0U, 1U}) {
      const auto narrow = u"\uFEFF[\"\u00E9\u20AC\U0001F600\"]"sv.substr(skipped);
      const auto wide = U"\uFEFF[\"\u00E9\u20AC\U0001F600\"]"sv.substr(skipped);
      for (const std::string& bytes : {bytes_of(narrow, big_endian), bytes_of(wide, big_endian)}) {
        EXPECT_EQ(parse_json(bytes).children.at(0).text, "\u00E9\u20AC\U0001F600");
      }
    }
  }
}

TEST_F(Settings, AFileMayStartWithACommentInAnyScriptAndEncoding) {
  std::vector<std::string> files{"# caf\xE9\n[1]", "\xEF\xBB\xBF#\u20AC\n[1]", "[1]"};
  for (const bool big_endian : {false, true}) {
    for (const auto text : {u"#\u20AC\n[1]"sv, u"#\u0100\n[1]"sv, u"//\u20AC\n[1]"sv}) {
      files.push_back(bytes_of(text, big_endian));
    }
    files.push_back(bytes_of(U"#\u20AC\n[1]"sv, big_endian));
  }
  for (const std::string& bytes : files) EXPECT_EQ(parse_json(bytes).children.at(0).text, "1");
}

TEST_F(Settings, WhatLooksLikeACommentInsideAStringStays) {
  EXPECT_EQ(parse_json(R"(["\" // /* # ,] \\",])").children.at(0).text, R"(" // /* # ,] \)");
}

TEST_F(Settings, AMistakeIsReportedWithTheFileTheKeyAndTheFix) {
  const std::string second =
      R"(}, {"node": "a", "address": "h", "port": 1, "cores": 1, "memory": 1}])";
  const std::vector<std::pair<std::string, std::string>> cases{
      {changed("cores", "coers"),
       R"(executors[0] has the unknown key "coers"; did you mean "cores"?)"},
      {changed("address", "ip_address"), R"(did you mean "address"?)"},
      {changed("executors", "Executors"), R"(did you mean "executors"?)"},
      {changed("cores", "zzz"), "the keys there are node, address, port, cores, memory"},
      {changed(R"("cores": 4,)", ""), "executors[0].cores is missing"},
      {changed("10000", "70000"),
       "executors[0].port must be a whole number from 1 to 65535, not 70000"},
      {changed("10000", R"("10.000")"), "port must be a whole number"},
      {changed("10000", R"("nan")"), "port must be a whole number"},
      {changed("4", "-4"), "cores must be a whole number from 0"},
      {changed("4", "2.5"), "not 2.5"},
      {changed("4", "true"), "not true"},
      {changed("512", "[512]"), "not a list"},
      {changed(R"("a")", "7"), "node must be text in double quotes, not 7"},
      {changed("10.0.0.1", "10.0.0.1:80"), "with no port"},
      {changed("10.0.0.1", "10.0.0.256"), "address must be a host's name or an IP address"},
      {changed("512", R"(512, "port": 1)"), R"(executors[0]: "port" is there twice)"},
      {changed("}]", second), R"(executors[1].node "a" is listed twice)"},
      {changed(
           "}]",
           R"(}, {"node": "b", "address": "10.0.0.1", "port": 10000, "cores": 1, "memory": 1}])"),
       R"(are also those of "a")"},
      {changed("{", R"({"version": 2, "later": 1,)"), "version is 2"},
      {changed(", ", "\n\n "), "line 3"},
      {changed("[", "[,"), "not JSON"},
      {changed("{", "\n/* {"), "line 2 never ends"},
      {std::string(clean) + "\0{}"s, "zero byte"},
      {"[]", "must hold an object with the keys executors"},
      {" // nothing", "it is empty"}};
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(error_in(text), AllOf(HasSubstr("file.json: "), HasSubstr(expected))) << text;
  }
}

TEST_F(Settings, AResourceManagersAddressNeedsAPort) {
  EXPECT_THAT(error_of([&] {
                load_benchmark_settings(file(R"({"config": {"resource_manager_address": "h"}})"));
              }),
              HasSubstr("config.resource_manager_port must be the port at which h listens"));
}

TEST_F(Settings, InputPastALimitIsRefused) {
  EXPECT_THAT(error_in(std::string(100'000, '[')), HasSubstr("deeper than 32"));
  EXPECT_THAT(error_of([] { read_source("/dev/zero"); }), HasSubstr("limit of 16 MiB"));
  std::string many = "[";
  for (std::size_t i = 0; i < max_values; ++i) many += "0,";
  EXPECT_THAT(error_in(many), HasSubstr("more than 1000000 values"));
}

TEST_F(Settings, AFileThatCannotBeReadIsNamed) {
  const auto folder = file("").parent_path();
  EXPECT_THAT(error_of([&] { load_device_database(folder / "gone"); }),
              HasSubstr("gone: cannot open it"));
  EXPECT_THAT(error_of([&] { load_device_database(folder); }), HasSubstr("cannot read it"));
}

TEST_F(Settings, DamagedFilesNeverRaiseAnythingButASettingsError) {
  constexpr std::string_view bytes = "{}[]\",:/*#\\\n\0\xFF\xFE\xD8-e.0"sv;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text(clean.substr(0, round % 4 == 0 ? 1 + random() % clean.size() : clean.size()));
    for (int edit = 0; edit < 2; ++edit)
      text[random() % text.size()] = bytes[random() % bytes.size()];
    refused += error_of([&] { parse_json(text); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 2500);
}

TEST_F(Settings, WrittenDatabasesReadBack) {
  const std::vector<ExecutorEntry> nodes{{"a \"b\" \\ \u00E9", "::1", 1, 2, 3},
                                         {"c", "host", 65535, 0, 0}};
  EXPECT_EQ(load_executors_database(file(format_executors_database(nodes))), nodes);
  EXPECT_TRUE(load_executors_database(file(format_executors_database({}))).empty());
  const std::vector<DeviceEntry> devices{{"mlx5_0", "10.0.0.1", 1, 2, 3}, {"lo", "::1"}};
  EXPECT_EQ(load_device_database(file(format_device_database(devices))), devices);
}

TEST_F(Settings, ADeviceIsLookedUpInTheDatabase) {
  const auto database = file(R"({"devices": [{"name": "mlx5_0", "ip_address": "10.0.0.1"},
                                             {"name": "blank", "ip_address": ""}]})");
  EXPECT_EQ(device_address("mlx5_0", database), "10.0.0.1");
  EXPECT_EQ(device_address("", {}), loopback);
  EXPECT_EQ(device_address("lo", {}), loopback);
  EXPECT_THAT(error_of([&] { device_address("mlx5-0", database); }),
              HasSubstr(R"(did you mean "mlx5_0"?)"));
  EXPECT_THAT(error_of([&] { device_address("blank", database); }), HasSubstr("empty ip_address"));
  EXPECT_THAT(error_of([] { device_address("no-such-device", {}); }),
              HasSubstr("--device-database"));
}

TEST(Address, ReadsNamesAndBothKindsOfIpAddress) {
  for (const char* text : {"node-1.example:1", "10.0.0.1:65535", "[::1]:0", "[fe80::1%ib0]:5"}) {
    EXPECT_EQ(to_string(parse_address(text)), text);
  }
  for (const char* text :
       {"", "host", "80", "host:", ":80", "host:65536", "host:-1", "::1:80", "a b:1", "[]:1"}) {
    EXPECT_THROW(parse_address(text), Error) << text;
  }
}

}  // namespace
}  // namespace rfaas::settings
