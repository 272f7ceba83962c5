#include "tests/soak/cluster.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/soak/job.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::soak {
namespace {

namespace fs = std::filesystem;

std::chrono::seconds whole_seconds(std::chrono::milliseconds time) {
  return std::chrono::ceil<std::chrono::seconds>(time);
}

}  // namespace

Party::Party(std::string name, test::Words command)
    : name_(std::move(name)), command_(std::move(command)) {}

void Party::start(const test::Words& more) {
  test::Words words = command_;
  words.insert(words.end(), more.begin(), more.end());
  test::ProcessOptions options;
  for (const char* name : {"RFAAS_KEY_FILE", "XDG_STATE_HOME"}) {
    options.environment.push_back(fmt::format("{}={}", name, ::secure_getenv(name)));
  }
  process_.emplace(words, options);
}

void Party::kill() {
  require_alive();
  require_no_report();
  process_.reset();
}

void Party::require_alive() {
  if (!process_ || process_->running()) return;
  throw std::runtime_error(fmt::format("{} ended with status {}", name_, process_->wait()));
}

void Party::require_clean_end(std::chrono::milliseconds limit) {
  if (const int status = process().wait(whole_seconds(limit)); status != 0) {
    throw std::runtime_error(fmt::format("{} ended with status {}", name_, status));
  }
  require_no_report();
}

/// ThreadSanitizer reports and carries on, so a process that is killed would take that with it.
void Party::require_no_report() const {
  const std::string errors = process_.value().errors();
  if (const std::size_t at = errors.find("Sanitizer"); at != std::string::npos) {
    throw std::runtime_error(fmt::format("{} has a report from a {}", name_, errors.substr(at)));
  }
}

std::string Party::last_words() const {
  constexpr std::size_t most = 2000;
  const std::string errors = process_ ? process_->errors() : "";
  return fmt::format("--- {}\n{}", name_,
                     errors.substr(errors.size() - std::min(errors.size(), most)));
}

Cluster::Cluster(const Settings& settings, unsigned nodes)
    : settings_(settings), random_(~settings.seed), address_(reserve_port()) {
  const rlimit no_core_dumps{};
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || ::setrlimit(RLIMIT_CORE, &no_core_dumps) != 0) {
    base::throw_errno("prepare for children that crash");
  }
  fs::resize_file(home_.write("board", ""), sizeof(Board));
  fs::create_directory(home_ / "scratch");
  ::setenv(board_variable, (home_ / "board").c_str(), 1);
  ::setenv("RFAAS_KEY_FILE", (home_ / "key").c_str(), 1);
  ::setenv("XDG_STATE_HOME", (home_ / "state").c_str(), 1);

  const std::string timeout = settings.timeout_in_seconds();
  servers_.emplace_back(
      "the resource manager",
      test::Words{test::program("resource_manager"), "--listen", address_, "--http", "127.0.0.1:0",
                  "--node-timeout", timeout, "--grant-timeout", timeout});
  for (unsigned i = 1; i <= nodes; ++i) {
    const std::string name = fmt::format("node{}", i);
    servers_.emplace_back(name, test::Words{"env",
                                            "TMPDIR=" + home_ / "scratch",
                                            test::program("executor_manager"),
                                            "--name",
                                            name,
                                            "--listen",
                                            reserve_port(),
                                            "--resource-manager",
                                            address_,
                                            "--cores",
                                            std::to_string(cores_per_node),
                                            "--memory",
                                            "4096",
                                            "--spares",
                                            "1",
                                            "--pass-env",
                                            board_variable,
                                            "--pass-env",
                                            "LD_PRELOAD",
                                            "--fabric-provider",
                                            settings.fabric_provider});
  }
  for (Party& server : servers_) {
    server.start();
    server.process().wait_for_line("listening on ");
  }
}

/// A socket that is bound and does not listen keeps the port from others while its server is dead.
std::string Cluster::reserve_port() {
  const int socket = ports_
                         .emplace_back(base::own(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0),
                                                 "open a socket"))
                         .get();
  const int on = 1;
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  if (::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    base::throw_errno("reserve a port");
  }
  return fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
}

void Cluster::require_full_capacity() {
  std::string problem = "a worker does not serve";
  const auto serves = [&] {
    try {
      return every_worker_serves(
          Client::connect(address_).lease(
              {.library = test::library("soak_functions"),
               .cores = static_cast<unsigned>(servers_.size() - 1) * cores_per_node,
               .transport = settings_.transport,
               .hot_timeout = 0ms,
               .wait = settings_.peer_timeout}),
          random_);
    } catch (const Error& error) {
      problem = error.what();
      return false;
    }
  };
  if (test::eventually(serves, whole_seconds(settings_.bound()))) return;
  throw std::runtime_error("the cluster's cores are not all to be had: " + problem);
}

void Cluster::await_spares() {
  constexpr std::size_t spare_and_its_keeper = 2;
  for (auto node = servers_.begin() + 1; node != servers_.end(); ++node) {
    const pid_t id = node->process().id();
    if (!test::eventually([id] { return test::descendants(id).size() == spare_and_its_keeper; })) {
      throw std::runtime_error(node->name() + " is idle with " + Footprint::of(id).text());
    }
  }
}

std::vector<Footprint> Cluster::footprints() {
  await_spares();
  std::vector<Footprint> all;
  for (Party& server : servers_) all.push_back(Footprint::at_rest(server.process().id()));
  return all;
}

void Cluster::require_footprints(const std::vector<Footprint>& before) {
  for (std::size_t i = 0; i < servers_.size(); ++i) {
    require_return(servers_[i].name(), servers_[i].process().id(), before[i], settings_.bound());
  }
}

void Cluster::shut_down() {
  // NOLINTNEXTLINE(modernize-loop-convert): backwards, so that the nodes go first.
  for (auto server = servers_.rbegin(); server != servers_.rend(); ++server) {
    server->process().signal(SIGTERM);
    server->require_clean_end(settings_.bound());
  }
  std::string leftover;
  const auto nothing_left = [&] {
    leftover.clear();
    for (const pid_t process : test::descendants(::getpid())) {
      if (test::is_running(process)) leftover += fmt::format(" process {}", process);
    }
    for (const fs::path& path :
         std::vector<fs::path>(fs::directory_iterator(home_ / "scratch"), {})) {
      leftover += " " + path.string();
    }
    return leftover.empty();
  };
  if (test::eventually(nothing_left, whole_seconds(settings_.bound()))) return;
  throw std::runtime_error("left over:" + leftover);
}

}  // namespace rfaas::soak
