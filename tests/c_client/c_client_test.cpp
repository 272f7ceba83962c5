// <rfaas/client.h>. The install test compiles it as C99, and calls it from Fortran.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <thread>

#include "rfaas/client.h"
#include "tests/support/eventually.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

using testing::HasSubstr;

template <class Options>
Options defaults() {
  Options options{};
  options.size = sizeof options;
  return options;
}

void expect_status(rfaas_status status, rfaas_status wanted, const std::string& words) {
  EXPECT_STREQ(rfaas_status_name(status), rfaas_status_name(wanted)) << words;
  EXPECT_THAT(rfaas_error_message(), HasSubstr(words));
}

void expect_invalid(rfaas_status status, const std::string& words) {
  expect_status(status, RFAAS_INVALID_ARGUMENT, words);
}

#define ASSERT_OK(call) ASSERT_EQ(call, RFAAS_OK) << rfaas_error_message()

class CClient : public testing::Test {
 protected:
  void SetUp() override {
    client_options.local_cores = 4;
    lease_options.library = library_path.c_str();
  }

  void TearDown() override {
    rfaas_future_destroy(future);
    rfaas_lease_destroy(lease);
    rfaas_client_destroy(client);
  }

  void start(std::string_view name = "helpful") {
    library_path = library(name);
    lease_options.library = library_path.c_str();
    ASSERT_OK(rfaas_client_create(&client_options, &client));
    ASSERT_OK(rfaas_lease_create(client, &lease_options, &lease));
  }

  rfaas_status call(const char* function, std::string_view input = {},
                    const rfaas_call_options* options = nullptr) {
    return rfaas_execute(lease, function, input.data(), input.size(), output.data(), output.size(),
                         options, &size);
  }

  void start_gated_call() {
    ASSERT_OK(rfaas_async(lease, "gated", gate.data(), gate.size(), output.data(), output.size(),
                          nullptr, &future));
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(gate + ".started"); }));
  }

  [[nodiscard]] std::string result() const { return {output.data(), size}; }

  TemporaryFolder home;
  std::string gate = home / "gate";
  std::string library_path = library("helpful");
  rfaas_client_options client_options = defaults<rfaas_client_options>();
  rfaas_lease_options lease_options = defaults<rfaas_lease_options>();
  rfaas_call_options call_options = defaults<rfaas_call_options>();
  rfaas_client* client = nullptr;
  rfaas_lease* lease = nullptr;
  rfaas_future* future = nullptr;
  std::array<char, 512> output{};
  std::size_t size = 0;
};

TEST_F(CClient, ACallReturnsItsOutputOrTheSizeThatItNeeds) {
  start();
  ASSERT_OK(call("echo", "hello"));
  EXPECT_EQ(result(), "hello");
  ASSERT_OK(rfaas_execute(lease, "echo", nullptr, 0, nullptr, 0, nullptr, nullptr));
  expect_status(call("echo", std::string(600, 'x')), RFAAS_OUTPUT_TOO_SMALL, "600");
  EXPECT_EQ(size, 600U);
  expect_status(call("ecco"), RFAAS_FUNCTION_NOT_FOUND, "did you mean");
  EXPECT_EQ(size, 0U);
}

TEST_F(CClient, AFailureACrashAndATimeoutAreStatusesAndTheLeaseGoesOn) {
  start("misbehaving");
  expect_status(call("throws", "no luck"), RFAAS_FUNCTION_FAILED, "no luck");
  expect_status(call("exits"), RFAAS_FUNCTION_CRASHED, "exits");
  call_options.timeout = 0.05;
  expect_status(call("gated", gate, &call_options), RFAAS_TIMEOUT, "gated");
  call_options.timeout = 0;
  call_options.retries = 1;
  ASSERT_OK(call("crashes_once", home / "mark", &call_options));
  EXPECT_EQ(result(), home / "mark");
}

TEST_F(CClient, AFutureCanBePolledAndWaitedForAndAskedTwice) {
  start();
  start_gated_call();
  int ended = 1;
  ASSERT_OK(rfaas_future_wait(future, 0, &ended));
  EXPECT_EQ(ended, 0);
  expect_invalid(rfaas_future_wait(future, NAN, &ended), "timeout is 0 or more seconds");
  expect_invalid(rfaas_future_wait(future, 0, nullptr), "ended must not be null");
  home.write("gate", "");
  ASSERT_OK(rfaas_future_wait(future, INFINITY, &ended));
  EXPECT_EQ(ended, 1);
  ASSERT_OK(rfaas_future_get(future, nullptr));
  ASSERT_OK(rfaas_future_get(future, &size));
  EXPECT_EQ(result(), gate);
}

TEST_F(CClient, WaitingForAnyGivesThePlaceOfTheCallThatHasEnded) {
  lease_options.cores = 2;
  start();
  start_gated_call();
  std::array<rfaas_future*, 2> futures{future, nullptr};
  std::size_t place = 0;
  expect_invalid(rfaas_wait_any(futures.data(), 2, &place), "each future must not be null");
  expect_invalid(rfaas_wait_any(futures.data(), 1, nullptr), "place must");
  expect_invalid(rfaas_wait_any(nullptr, 1, &place), "futures must");
  expect_invalid(rfaas_wait_any(futures.data(), 0, &place), "wait_any");
  ASSERT_OK(rfaas_async(lease, "echo", nullptr, 0, nullptr, 0, nullptr, &futures[1]));
  EXPECT_EQ(rfaas_wait_any(futures.data(), 2, &place), RFAAS_OK);
  EXPECT_EQ(place, 1U);
  rfaas_future_destroy(futures[1]);
  home.write("gate", "");
}

TEST_F(CClient, AnotherThreadCanCancelACallThatIsWaitedFor) {
  start();
  start_gated_call();
  const std::jthread other([&] { EXPECT_EQ(rfaas_future_cancel(future), RFAAS_OK); });
  expect_status(rfaas_future_get(future, &size), RFAAS_CANCELLED, "gated");
}

TEST_F(CClient, HandlesMayBeDestroyedInAnyOrder) {
  start();
  rfaas_client_destroy(std::exchange(client, nullptr));
  ASSERT_OK(call("echo", "still here"));
  start_gated_call();
  rfaas_lease_destroy(std::exchange(lease, nullptr));
  EXPECT_EQ(rfaas_future_get(future, &size), RFAAS_LEASE_ENDED);
}

TEST_F(CClient, PoolMemoryCarriesALargeCallAndCanRunOut) {
  start();
  constexpr std::size_t half = std::size_t{1} << 20;
  void* memory = nullptr;
  ASSERT_OK(rfaas_allocate(client, 2 * half, &memory));
  char* bytes = static_cast<char*>(memory);
  std::fill_n(bytes, half, 'x');
  ASSERT_OK(rfaas_execute(lease, "echo", bytes, half, bytes + half, half, nullptr, &size));
  EXPECT_EQ(std::string(bytes + half, size), std::string(half, 'x'));
  EXPECT_EQ(rfaas_deallocate(client, memory, half), RFAAS_INVALID_ARGUMENT);
  EXPECT_EQ(rfaas_deallocate(client, &size, 2 * half), RFAAS_INVALID_ARGUMENT);
  ASSERT_OK(rfaas_deallocate(client, memory, 2 * half));
  EXPECT_EQ(rfaas_deallocate(client, memory, 2 * half), RFAAS_INVALID_ARGUMENT);
  EXPECT_EQ(rfaas_allocate(client, SIZE_MAX / 2, &memory), RFAAS_OUT_OF_MEMORY);
  EXPECT_EQ(memory, nullptr);
}

TEST_F(CClient, ALeaseHasTheWorkersThatWereAskedForAndACallCanNameOne) {
  lease_options.cores = 2;
  lease_options.process_per_worker = 1;
  lease_options.transport = "tcp";
  lease_options.has_hot_timeout = 1;
  start();
  call_options.has_worker = 1;
  ASSERT_OK(call("process_id", {}, &call_options));
  const std::string first = result();
  call_options.worker = 2;
  expect_invalid(call("process_id", {}, &call_options), "worker");
  ASSERT_OK(rfaas_lease_resize(lease, 3));
  unsigned workers = 0;
  ASSERT_OK(rfaas_lease_workers(lease, &workers));
  EXPECT_EQ(workers, 3U);
  ASSERT_OK(call("process_id", {}, &call_options));
  EXPECT_NE(result(), first);
  EXPECT_EQ(rfaas_lease_resize(lease, 5), RFAAS_NO_CAPACITY);
}

TEST_F(CClient, ListsOfFilesVariablesAndWrapperWordsReachTheExecutorAndItsOutputTheLog) {
  const std::string data = home.write("data.txt", "from a file\n");
  const std::array<const char*, 2> files{data.c_str()};
  const std::array<const char*, 2> environment{"GREETING=a=b"};
  const std::array<const char*, 5> wrapper{
      "sh", "-c", R"(echo "$GREETING"; cat "$RFAAS_FILES/data.txt"; exec "$@")", "sh"};
  lease_options.files = files.data();
  lease_options.environment = environment.data();
  lease_options.wrapper = wrapper.data();
  std::string printed;
  client_options.log_context = &printed;
  client_options.log = [](void* context, int level, const char* line) {
    if (level == RFAAS_LOG_FUNCTION_OUTPUT) static_cast<std::string*>(context)->append(line);
  };
  start();
  EXPECT_EQ(call("print", "a line"), RFAAS_OK);
  rfaas_lease_destroy(std::exchange(lease, nullptr));
  rfaas_client_destroy(std::exchange(client, nullptr));
  for (const char* line : {"a=b", "from a file", "out a line"}) {
    EXPECT_THAT(printed, HasSubstr(line));
  }
}

TEST_F(CClient, ItLeasesFromTheNodesOfADatabaseWithTheirKey) {
  const Manager node(home);
  const std::string database = database_of(home, {&node});
  const std::string key = key_file(home);
  client_options.executors_database = database.c_str();
  client_options.key_file = key.c_str();
  client_options.local_cores = 1;
  lease_options.cores = 5;
  lease_options.min_cores = 2;
  start();
  unsigned workers = 0;
  ASSERT_OK(rfaas_lease_workers(lease, &workers));
  EXPECT_EQ(workers, 4U);
  rfaas_lease_destroy(std::exchange(lease, nullptr));
}

TEST_F(CClient, ANullPointerIsAStatusThatNamesTheParameter) {
  start();
  void* memory = nullptr;
  unsigned workers = 0;
  int ended = 0;
  rfaas_lease* other = lease;
  expect_invalid(rfaas_client_create(nullptr, nullptr), "client must not be null");
  expect_invalid(rfaas_allocate(nullptr, 8, &memory), "client must");
  expect_invalid(rfaas_allocate(client, 8, nullptr), "memory must");
  expect_invalid(rfaas_deallocate(nullptr, nullptr, 0), "client must");
  expect_invalid(rfaas_lease_create(nullptr, &lease_options, &other), "client must");
  EXPECT_EQ(other, nullptr);
  expect_invalid(rfaas_lease_create(client, nullptr, &other), "set library");
  expect_invalid(rfaas_lease_create(client, &lease_options, nullptr), "lease must");
  expect_invalid(rfaas_lease_workers(nullptr, &workers), "lease must");
  expect_invalid(rfaas_lease_workers(lease, nullptr), "workers must");
  expect_invalid(rfaas_lease_resize(nullptr, 1), "lease must");
  expect_invalid(call(nullptr), "function must");
  expect_invalid(rfaas_execute(nullptr, "echo", "", 0, nullptr, 0, nullptr, &size), "lease must");
  expect_invalid(rfaas_execute(lease, "echo", nullptr, 1, &size, 1, nullptr, &size), "input must");
  expect_invalid(rfaas_async(lease, "echo", "", 0, nullptr, 1, nullptr, &future), "output must");
  expect_invalid(rfaas_async(lease, "echo", "", 0, nullptr, 0, nullptr, nullptr), "future must");
  expect_invalid(rfaas_future_get(nullptr, &size), "future must");
  expect_invalid(rfaas_future_wait(nullptr, 0, &ended), "future must");
  expect_invalid(rfaas_future_cancel(nullptr), "future must");
}

TEST_F(CClient, AWrongOptionIsAStatusThatNamesIt) {
  start();
  const auto client_with = [&](auto change) {
    auto options = client_options;
    change(options);
    rfaas_client* other = nullptr;
    return rfaas_client_create(&options, &other);
  };
  expect_invalid(client_with([](auto& o) { o.size = 0; }), "sizeof(rfaas_client_options)");
  expect_invalid(client_with([](auto& o) { o.peer_timeout = 1e300; }), "peer_timeout is from");
  expect_invalid(client_with([](auto& o) { o.resource_manager = "no port"; }), "no port");
  expect_invalid(client_with([](auto& o) { o.resource_manager = o.executors_database = "x"; }),
                 "not both");

  const auto lease_with = [&](auto change) {
    auto options = lease_options;
    change(options);
    rfaas_lease* other = nullptr;
    return rfaas_lease_create(client, &options, &other);
  };
  const std::array<const char*, 2> no_value{"NAME"};
  expect_invalid(lease_with([](auto& o) { o.cores = UINT64_MAX; }), "cores is at most");
  expect_invalid(lease_with([](auto& o) { o.transport = "pigeon"; }), "pigeon");
  expect_invalid(lease_with([](auto& o) { o.pin_threads = 2; }), "pin_threads is 0 or 1");
  expect_invalid(lease_with([](auto& o) { o.hot_timeout = 1; }), "set has_hot_timeout");
  expect_invalid(lease_with([](auto& o) { o.wait = -1; }), "wait is 0 or more seconds");
  expect_invalid(lease_with([&](auto& o) { o.environment = no_value.data(); }), "NAME=VALUE");
  expect_status(lease_with([](auto& o) { o.library = "nowhere.so"; }), RFAAS_LIBRARY_NOT_FOUND,
                "nowhere.so");

  call_options.worker = 1;
  expect_invalid(call("echo", {}, &call_options), "set has_worker");
}

TEST_F(CClient, OptionsFromAnEarlierOrALaterHeaderWorkUnlessAnUnknownMemberIsSet) {
  start();
  const auto call_with = [&](const std::vector<std::uint64_t>& members) {
    return call("echo", {}, reinterpret_cast<const rfaas_call_options*>(members.data()));
  };
  EXPECT_EQ(call_with({24, 0, 1}), RFAAS_OK);
  EXPECT_EQ(call_with({48, 0, 0, 0, 0, 0}), RFAAS_OK);
  expect_invalid(call_with({48, 0, 0, 0, 0, 1}), "does not have");
  expect_invalid(call_with({12, 0}), "size is 12");
  expect_invalid(call_with({1U << 20U}), "size is 1048576");
}

TEST(CStatus, EachThreadKeepsItsOwnLastMessage) {
  expect_invalid(rfaas_future_cancel(nullptr), "future");
  std::jthread([] {
    EXPECT_STREQ(rfaas_error_message(), "");
    expect_invalid(rfaas_lease_resize(nullptr, 1), "lease");
  }).join();
  EXPECT_THAT(rfaas_error_message(), HasSubstr("future"));
}

TEST(CStatus, EveryNumberHasAName) {
  EXPECT_STREQ(rfaas_status_name(RFAAS_OK), "OK");
  EXPECT_STREQ(rfaas_status_name(RFAAS_TIMEOUT), "Timeout");
  EXPECT_STREQ(rfaas_status_name(RFAAS_DATA_LOST), "DataLost");
  for (const int number : {-1, 22, 257}) EXPECT_STREQ(rfaas_status_name(number), "Unknown");
}

}  // namespace
}  // namespace rfaas::test
