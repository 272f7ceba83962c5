#pragma once

#include <sys/types.h>

#include "common/control/ids.hpp"
#include "common/control/keyring.hpp"
#include "common/wire/node_messages.hpp"
#include "tests/control/loop_helpers.hpp"
#include "tests/support/inspect.hpp"
#include "tests/support/process.hpp"

/// Speaks the node protocol to a real executor manager, with no client library in between.
namespace rfaas::node::test {

using namespace control::test;
using control::Outcome;
using rfaas::test::is_running;
using rfaas::test::Words;

/// A control connection that records what it is told.
class Caller {
 public:
  Caller(control::EventLoop& loop, std::unique_ptr<control::Peer> peer);

  template <class Request>
  Outcome<typename Request::Reply> attempt(const Request& request) {
    return await(loop_, *peer_, request);
  }
  template <class Request>
  typename Request::Reply ask(const Request& request) {
    auto outcome = attempt(request);
    if (const auto* error = std::get_if<Error>(&outcome)) throw Error(*error);
    return std::get<0>(std::move(outcome));
  }

  /// Acquires a share, and sends the library unless the node has it.
  wire::Id acquire(std::uint32_t cores = 1, std::uint64_t memory_mib_per_core = 0);

  /// Lists the library for a share, and says whether the node asks for its bytes.
  bool lacks_library(const wire::Id& share);
  void send_library(const wire::Id& share);

  /// Also starts an executor with a worker on every core.
  wire::StartExecutor lease(std::uint32_t cores = 1, std::uint64_t memory_mib_per_core = 0);

  static wire::Acquire acquisition(std::uint32_t cores = 1);
  wire::ExecutorEnded next_end();
  std::uint32_t free_cores() { return ask(wire::DescribeNode{}).free_cores; }

  wire::Blob library;
  std::vector<wire::ExecutorEnded> ends;
  std::vector<std::string> output;
  std::optional<wire::Draining> draining;
  bool closed = false;

 private:
  control::EventLoop& loop_;
  std::unique_ptr<control::Peer> peer_;
};

/// As the file that `start_order` loads.
wire::FileEntry library_entry(base::Bytes library);

wire::StartExecutor start_order(const wire::Id& share, std::uint32_t workers = 1);

std::string name_of(pid_t process);
testing::AssertionResult contains(std::string_view text, std::string_view words);

class ManagerTest : public testing::Test {
 protected:
  ManagerTest();
  void TearDown() override;

  /// Starts a manager with 4 cores and 4 GiB, whose executors act out `script` as they load.
  void spawn(const Words& flags, const std::string& script = {});

  /// Also waits until it listens.
  void start(const Words& flags = {}, const std::string& script = {});

  std::unique_ptr<Caller> connect(std::chrono::milliseconds timeout = 60s);
  std::unique_ptr<Caller> connect_as(const control::Credential& key,
                                     std::chrono::milliseconds timeout = 60s);
  control::Credential issue(const std::string& tenant, std::uint32_t max_cores = 0);

  void wait_until(const std::function<bool()>& condition) { run_until(loop, condition); }
  int exit_status();

  /// The manager's descendants, or those of them with that name.
  [[nodiscard]] std::vector<pid_t> descendants(std::string_view name = {}) const;
  [[nodiscard]] bool scratch_is_empty() const;

  rfaas::test::TemporaryFolder folder;
  control::Keyring keys{folder / "key"};
  control::EventLoop loop;
  Words launcher;
  std::string program = rfaas::test::program("executor_manager");
  Words environment;
  std::unique_ptr<rfaas::test::Process> manager;
  std::uint16_t port = 0;
};

}  // namespace rfaas::node::test
