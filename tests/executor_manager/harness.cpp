#include "tests/executor_manager/harness.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/control/address.hpp"
#include "common/control/digest.hpp"
#include "server/executor_manager/keeper/processes.hpp"
#include "server/executor_manager/kernel_files.hpp"

namespace rfaas::node::test {

Child::Child(const Words& command, const Words& extra_environment, std::filesystem::path output,
             int inherited)
    : output_(std::move(output)) {
  Words words{"/usr/bin/env"};
  words.insert(words.end(), extra_environment.begin(), extra_environment.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const rdmalib::Descriptor file =
      rdmalib::own(::open(output_.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), "create a log");
  id_ = ::fork();
  if (id_ < 0) rdmalib::throw_errno("fork");
  if (id_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(file.get(), STDOUT_FILENO);
  ::dup2(file.get(), STDERR_FILENO);
  ::fcntl(inherited, F_SETFD, 0);
  ::execv(arguments[0], arguments.data());
  ::_exit(127);
}

Child::~Child() {
  if (status()) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

std::string Child::output() const { return read_text(output_); }

std::optional<int> Child::status() {
  int status = 0;
  if (!status_ && ::waitpid(id_, &status, WNOHANG) == id_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return status_;
}

Caller::Caller(control::EventLoop& loop, std::unique_ptr<control::Peer> peer)
    : loop_(loop), peer_(std::move(peer)) {
  const std::string file = read_text(SCRIPTED_LIBRARY);
  const rdmalib::Bytes bytes = std::as_bytes(std::span(file));
  library.assign(bytes.begin(), bytes.end());
  const auto record = [this](const control::Message& message) {
    if (message.is<wire::ExecutorEnded>()) ends.push_back(message.as<wire::ExecutorEnded>());
    if (message.is<wire::Draining>()) draining = message.as<wire::Draining>();
    if (!message.is<wire::ExecutorOutput>()) return;
    for (std::string& line : message.as<wire::ExecutorOutput>().lines) output.push_back(line);
  };
  peer_->set_handlers({record, [this](const Error& /*error*/) { closed = true; }});
}

wire::Acquire Caller::acquisition(std::uint32_t cores) const {
  return {.lease = control::random_id(),
          .share = control::random_id(),
          .cores = cores,
          .library = control::sha256(library),
          .library_size = library.size()};
}

wire::Id Caller::acquire(std::uint32_t cores, std::uint64_t memory_mib_per_core) {
  wire::Acquire request = acquisition(cores);
  request.memory_mib_per_core = memory_mib_per_core;
  if (!ask(request).has_library) {
    const auto middle = library.begin() + std::ssize(library) / 2;
    ask(wire::LibraryPiece{request.share, {library.begin(), middle}});
    ask(wire::LibraryPiece{request.share, {middle, library.end()}});
  }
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
  return {share, control::random_id(), workers, rdmalib::TransportKind::Tcp, 0ms, 60s};
}

bool is_running(pid_t process) {
  const std::string status = read_text(fmt::format("/proc/{}/status", process));
  return !status.empty() && !line_after(status, "State:\t").starts_with('Z');
}

std::string name_of(pid_t process) {
  return std::string(line_after(read_text(fmt::format("/proc/{}/status", process)), "Name:\t"));
}

testing::AssertionResult contains(std::string_view text, std::string_view words) {
  if (text.find(words) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << words << "' in: " << text;
}

ManagerTest::ManagerTest()
    : environment{"TMPDIR=" + (folder / "scratch").string(),
                  "XDG_STATE_HOME=" + (folder / "state").string(),
                  "RFAAS_KEY_FILE=" + keys.file().string()} {
  std::filesystem::create_directory(folder / "scratch");
}

void ManagerTest::TearDown() {
  if (!manager) return;
  if (!manager->status()) {
    ::kill(manager->id(), SIGTERM);
    EXPECT_EQ(exit_status(), 0);
    EXPECT_TRUE(scratch_is_empty());
  }
  if (HasFailure()) std::cerr << manager->output();
}

void ManagerTest::spawn(const Words& flags, const std::string& script, int inherited) {
  Words command = launcher;
  command.insert(command.end(),
                 {program, "--cores", "4", "--memory", "4096", "--pass-env", "SCRIPT"});
  command.insert(command.end(), flags.begin(), flags.end());
  Words variables = environment;
  variables.push_back("SCRIPT=" + script);
  manager = std::make_unique<Child>(command, variables, folder / "log", inherited);
}

void ManagerTest::start(const Words& flags, const std::string& script) {
  Words all{"--listen", "127.0.0.1:0"};
  all.insert(all.end(), flags.begin(), flags.end());
  spawn(all, script);
  std::string address;
  wait_until([&] {
    if (manager->status()) throw std::runtime_error("the manager ended: " + manager->output());
    address = line_after(manager->output(), "listening on ");
    return !address.empty();
  });
  port = control::parse_address(address).port;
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
  wait_until([this] { return manager->status().has_value(); });
  return *manager->status();
}

std::vector<pid_t> ManagerTest::descendants(std::string_view name) const {
  std::vector<pid_t> tree = process_tree(manager->id());
  std::erase_if(tree, [&](pid_t process) {
    return process == manager->id() || (!name.empty() && name_of(process) != name);
  });
  return tree;
}

bool ManagerTest::scratch_is_empty() const {
  return std::ranges::none_of(std::filesystem::directory_iterator(folder / "scratch"),
                              [](const std::filesystem::path& entry) {
                                return entry.filename().string().starts_with("rfaas-");
                              });
}

}  // namespace rfaas::node::test
