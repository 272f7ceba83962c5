#include "tests/executor_manager/harness.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/os/kernel_files.hpp"
#include "common/control/address.hpp"
#include "common/control/digest.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::node::test {

Caller::Caller(control::EventLoop& loop, std::unique_ptr<control::Peer> peer)
    : loop_(loop), peer_(std::move(peer)) {
  const std::string file = base::read_text(rfaas::test::library("scripted_library"));
  const base::Bytes bytes = std::as_bytes(std::span(file));
  library.assign(bytes.begin(), bytes.end());
  const auto record = [this](const control::Message& message) {
    if (message.is<wire::ExecutorEnded>()) ends.push_back(message.as<wire::ExecutorEnded>());
    if (message.is<wire::Draining>()) draining = message.as<wire::Draining>();
    if (!message.is<wire::ExecutorOutput>()) return;
    for (const auto& line : message.as<wire::ExecutorOutput>().lines) output.push_back(line.text);
  };
  peer_->set_handlers({record, [this](const Error& /*error*/) { closed = true; }});
}

wire::Acquire Caller::acquisition(std::uint32_t cores) {
  return {.lease = control::random_id(), .share = control::random_id(), .cores = cores};
}

bool Caller::lacks_library(const wire::Id& share) {
  return !ask(wire::ListFiles{share, {library_entry(library)}}).places.empty();
}

void Caller::send_library(const wire::Id& share) {
  if (!lacks_library(share)) return;
  const auto middle = library.begin() + std::ssize(library) / 2;
  ask(wire::FileBytes{share, {library.begin(), middle}});
  ask(wire::FileBytes{share, {middle, library.end()}});
}

wire::Id Caller::acquire(std::uint32_t cores, std::uint64_t memory_mib_per_core) {
  wire::Acquire request = acquisition(cores);
  request.memory_mib_per_core = memory_mib_per_core;
  ask(request);
  send_library(request.share);
  return request.share;
}

wire::StartExecutor Caller::lease(std::uint32_t cores, std::uint64_t memory_mib_per_core) {
  const wire::StartExecutor order = start_order(acquire(cores, memory_mib_per_core), cores);
  ask(order);
  return order;
}

wire::ExecutorEnded Caller::next_end() {
  run_until(loop_, [this] { return !ends.empty(); });
  wire::ExecutorEnded end = ends.front();
  ends.erase(ends.begin());
  return end;
}

wire::StartExecutor start_order(const wire::Id& share, std::uint32_t workers) {
  wire::StartExecutor order{share, control::random_id(), workers, rdmalib::TransportKind::Tcp, 0ms,
                            60s};
  order.application.library = library_entry({}).path;
  return order;
}

wire::FileEntry library_entry(base::Bytes library) {
  return {"lib/library.so", wire::FileKind::Program, library.size(), control::sha256(library)};
}

std::string name_of(pid_t process) {
  return std::string(
      base::line_after(base::read_text(fmt::format("/proc/{}/status", process)), "Name:\t"));
}

testing::AssertionResult contains(std::string_view text, std::string_view words) {
  if (text.find(words) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << words << "' in: " << text;
}

ManagerTest::ManagerTest()
    : environment{"TMPDIR=" + folder / "scratch", "RFAAS_KEY_FILE=" + keys.file().string()} {
  std::filesystem::create_directory(folder / "scratch");
}

void ManagerTest::TearDown() {
  if (!manager) return;
  if (manager->running()) {
    ::kill(manager->id(), SIGTERM);
    EXPECT_EQ(exit_status(), 0);
    EXPECT_TRUE(scratch_is_empty());
  }
  if (HasFailure()) std::cerr << manager->errors();
}

void ManagerTest::spawn(const Words& flags, const std::string& script) {
  Words command = launcher;
  command.insert(command.end(),
                 {program, "--cores", "4", "--memory", "4096", "--pass-env", "SCRIPT"});
  command.insert(command.end(), flags.begin(), flags.end());
  Words variables = environment;
  variables.push_back("SCRIPT=" + script);
  manager = std::make_unique<rfaas::test::Process>(
      command, rfaas::test::ProcessOptions{.environment = variables});
}

void ManagerTest::start(const Words& flags, const std::string& script) {
  Words all{"--listen", "127.0.0.1:0"};
  all.insert(all.end(), flags.begin(), flags.end());
  spawn(all, script);
  port = control::parse_address(manager->wait_for_line("listening on ")).port;
}

std::unique_ptr<Caller> ManagerTest::connect(std::chrono::milliseconds timeout) {
  return connect_as(keys.owner(), timeout);
}

std::unique_ptr<Caller> ManagerTest::connect_as(const control::Credential& key,
                                                std::chrono::milliseconds timeout) {
  return std::make_unique<Caller>(loop,
                                  control::Peer::dial(loop, "127.0.0.1", port, key, timeout, {}));
}

control::Credential ManagerTest::issue(const std::string& tenant, std::uint32_t max_cores) {
  keys.issue(tenant, max_cores, folder / tenant);
  return control::read_key_file(folder / tenant);
}

int ManagerTest::exit_status() {
  wait_until([this] { return !manager->running(); });
  return manager->wait();
}

std::vector<pid_t> ManagerTest::descendants(std::string_view name) const {
  std::vector<pid_t> tree = rfaas::test::descendants(manager->id());
  std::erase_if(tree, [&](pid_t process) { return !name.empty() && name_of(process) != name; });
  return tree;
}

bool ManagerTest::scratch_is_empty() const {
  return std::ranges::none_of(std::filesystem::directory_iterator(folder / "scratch"),
                              [](const std::filesystem::path& entry) {
                                return entry.filename().string().starts_with("rfaas-");
                              });
}

}  // namespace rfaas::node::test
