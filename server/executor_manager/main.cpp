// Lends one machine's cores and memory to clients, and runs their executors.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/os/process.hpp"
#include "common/control/server.hpp"
#include "common/program/log.hpp"
#include "server/executor_manager/delegated_cgroup.hpp"
#include "server/executor_manager/keeper/processes.hpp"
#include "server/executor_manager/membership.hpp"
#include "server/executor_manager/options.hpp"
#include "server/executor_manager/service.hpp"
#include "server/executor_manager/shutdown.hpp"

namespace rfaas::node {
namespace {

/// Whoever started this program may have blocked signals, or left its children to be reaped.
void reset_signals() {
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

std::unique_ptr<Sandbox> working_sandbox(control::EventLoop& loop, const SandboxOptions& options) {
  std::unique_ptr<Sandbox> sandbox = make_sandbox(options);
  if (sandbox->isolates()) try_out(loop, *sandbox);
  return sandbox;
}

std::string describe(const rdmalib::Cards& cards) {
  std::string text;
  for (const rdmalib::Card& card : cards) {
    text +=
        (text.empty() ? "" : ", ") + to_string(card) + (card.usable() ? "" : " " + card.obstacle);
  }
  return text.empty() ? "none" : text;
}

int serve_network(Options options) {
  const control::Keyring keys(options.key_file);
  const DelegatedCgroup cgroup;
  FileCache::remove_abandoned();
  options.sandbox.key_file = keys.file();
  options.sandbox.cgroup = cgroup.folder();
  control::EventLoop loop;
  const std::unique_ptr<Sandbox> sandbox = working_sandbox(loop, options.sandbox);

  std::optional<Service> service;
  const control::Server server(
      loop, options.listen,
      {[&](const std::string& identity) -> std::optional<control::Secret> {
         if (identity != control::owner_identity && !sandbox->isolates()) return std::nullopt;
         return keys.secret_of(identity);
       },
       [&service](std::unique_ptr<control::Peer> peer) { service->serve(std::move(peer)); },
       [](const Error& error) { log::warning("{}", error.what()); }});
  options.node.card_address = server.address().host;
  Node node(loop, options.node, *sandbox, &keys);
  service.emplace(loop, node, &keys);
  Membership membership(loop, node, *service, keys, options, server.address());

  Shutdown shutdown(loop, node);
  const control::Signals signals(loop, {SIGTERM, SIGINT},
                                 [&](int /*signal*/) { shutdown.on_signal(options.drain_grace); });
  log::info("node {} lends {} cores and {} MiB, held by {}; cards: {}; key: {}", options.node.name,
            options.node.cores, options.node.memory_mib,
            cgroup.folder().empty() ? "polling" : "cgroups", describe(node.info().cards),
            keys.file().string());
  program::print(fmt::format("listening on {}\n", to_string(server.address())));
  loop.run();
  membership.finish();
  return 0;
}

/// Moves the socket to the first free number, and closes whatever else the parent left open.
base::Descriptor keep_only(int socket, ucred& parent) {
  constexpr int place = STDERR_FILENO + 1;
  socklen_t size = sizeof parent;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &parent, &size) != 0 ||
      ::dup2(socket, place) < 0) {
    throw program::UsageError(fmt::format("--client-socket {} is not an open socket", socket));
  }
  close_descriptors_from(place + 1);
  ::fcntl(place, F_SETFD, FD_CLOEXEC);
  return base::Descriptor(place);
}

/// Functions must not be able to read the user's terminal, or be stopped for trying.
void leave_terminal() {
  const base::Descriptor terminal(::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (terminal) ::ioctl(terminal.get(), TIOCNOTTY);
}

/// Calls back once a process has ended. Where the kernel cannot tell, it looks now and then.
class ParentWatch {
 public:
  ParentWatch(control::EventLoop& loop, pid_t parent, std::function<void()> on_ended)
      : parent_(parent), on_ended_(std::move(on_ended)), timer_(loop) {
    if (parent_.descriptor() >= 0) {
      watch_.emplace(loop, parent_.descriptor()).when_readable(on_ended_);
    } else if (parent_.known()) {
      look_later();
    }
  }

 private:
  void look_later() {
    timer_.at(base::after(std::chrono::seconds(1)),
              [this] { parent_.wait({}) ? on_ended_() : look_later(); });
  }

  base::ProcessHandle parent_;
  std::function<void()> on_ended_;
  std::optional<control::Watch> watch_;
  control::Timer timer_;
};

int serve_parent(Options options) {
  for (const int signal : {SIGINT, SIGQUIT, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU}) {
    static_cast<void>(std::signal(signal, SIG_IGN));
  }
  leave_terminal();
  ucred parent{};
  base::Descriptor socket = keep_only(*options.client_socket, parent);
  control::EventLoop loop;
  const std::unique_ptr<Sandbox> sandbox = working_sandbox(loop, options.sandbox);
  Node node(loop, options.node, *sandbox, nullptr);
  Service service(loop, node, nullptr);

  Shutdown shutdown(loop, node);
  const control::Signals signals(loop, {SIGTERM},
                                 [&](int /*signal*/) { shutdown.on_signal(options.drain_grace); });
  service.serve(control::Peer::to_parent(loop, std::move(socket), {}),
                [&shutdown] { shutdown.begin({}); });

  // A child that the parent forked may hold the socket open after the parent has gone.
  ParentWatch parent_watch(loop, parent.pid, [&shutdown] { shutdown.begin({}); });
  loop.run();
  return 0;
}

int run(program::Words words) {
  Options options = read_options(words);
  if (options.verbose) {
    log::set_level(log::Level::Debug);
  } else if (options.client_socket) {
    log::set_level(log::Level::Error);
  }
  reset_signals();
  control::raise_descriptor_limit();
  return options.client_socket ? serve_parent(std::move(options))
                               : serve_network(std::move(options));
}

}  // namespace
}  // namespace rfaas::node

int main(int count, char** arguments) {
  return rfaas::program::run_main("executor_manager", count, arguments, rfaas::node::run);
}
