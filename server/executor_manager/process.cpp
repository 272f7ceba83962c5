#include "server/executor_manager/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <utility>

#include "common/control/ids.hpp"
#include "server/executor_manager/executor_frames.hpp"
#include "server/executor_manager/files/folders.hpp"
#include "server/executor_manager/keeper/processes.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;
using base::Descriptor;

constexpr std::size_t read_size = std::size_t{16} << 10;

/// Enough to empty the largest pipe or socket that a user may make.
constexpr int reads_to_drain = 128;

Folders name_folders() {
  const std::string scratch =
      temporary_folder() / ("rfaas-" + control::to_hex(control::random_id()));
  return {scratch, scratch + ".application"};
}

void make_folder(const fs::path& folder, mode_t mode) {
  if (::mkdir(folder.c_str(), mode) != 0) {
    base::throw_errno(fmt::format("make the folder {} (TMPDIR moves it)", folder.string()));
  }
}

/// The end to read from comes first.
std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) base::throw_errno("create a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor listen_in(const fs::path& folder) {
  // The folder's own path may be too long for a socket's address.
  const Descriptor handle =
      base::own(::open(folder.c_str(), O_PATH | O_CLOEXEC), "open the scratch folder");
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format("/proc/self/fd/{}/{}", handle.get(), manager_socket_name)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor socket = base::own(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                "create a socket");
  if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), 1) != 0) {
    base::throw_errno("listen for an executor");
  }
  return socket;
}

}  // namespace

Process::Process(control::EventLoop& loop, const Sandbox& sandbox, std::uint32_t max_workers,
                 const std::string& cache)
    : loop_(loop), status_(max_workers), folders_(name_folders()) {
  try {
    launch(sandbox, cache);
  } catch (...) {
    lifeline_ = {};
    listener_.reset();
    if (keeper_id_ != 0) ::waitpid(keeper_id_, nullptr, 0);
    remove_folders(folders_);
    throw;
  }
}

void Process::launch(const Sandbox& sandbox, const std::string& cache) {
  std::array<Descriptor, 2> their_pipes;
  for (const Channel channel : {Channel::Stdout, Channel::Stderr}) {
    auto [ours, theirs] = make_pipe();
    their_pipes.at(static_cast<std::size_t>(channel)) = std::move(theirs);
    pipes_.at(static_cast<std::size_t>(channel)).emplace(loop_, std::move(ours));
    watch_output(channel);
  }
  Descriptor their_socket;
  if (!sandbox.isolates()) {
    auto [ours, theirs] = base::socket_pair(SOCK_STREAM);
    their_socket = std::move(theirs);
    attach(std::move(ours));
  }
  auto [lifeline, their_lifeline] = base::socket_pair(SOCK_SEQPACKET);
  lifeline_ = std::move(lifeline);
  Launch plan = sandbox.plan(folders_);
  plan.wrapped = sandbox.isolates();
  if (!cache.empty()) plan.cache = folders_.scratch.parent_path() / cache;
  keeper_id_ = start_keeper(
      plan, {their_pipes[0].get(), their_pipes[1].get(), their_socket.get(), their_lifeline.get()});

  // Only now is there someone to remove the folders if this process is killed.
  make_folder(folders_.scratch, S_IRWXU);
  if (sandbox.isolates()) {
    make_application_folder();
    listener_.emplace(loop_, listen_in(folders_.scratch));
    listener_->watch.when_readable([this] { accept(); });
  }
  order({});
  if (!sandbox.isolates()) make_application_folder();  // Meanwhile the executor starts.
  keeper_.emplace(loop_, lifeline_.get());
  watch_keeper();
}

void Process::make_application_folder() const {
  make_folder(folders_.application, S_IRWXU);
  make_folder(folders_.application / wire::libraries_folder, S_IRWXU);
  make_folder(folders_.application / wire::data_folder, S_IRWXU);
}

/// The lifeline closes as the keeper exits.
void Process::watch_keeper() {
  keeper_->when_readable([this] { read_lifeline() ? watch_keeper() : reap(); });
}

Process::~Process() {
  if (!keeper_) return;
  stop();
  const bool ended =
      base::wait_for(lifeline_.get(), POLLRDHUP, base::after(std::chrono::seconds(30)));
  ::waitpid(keeper_id_, nullptr, ended ? 0 : WNOHANG);
}

void Process::accept() {
  Descriptor socket(
      ::accept4(listener_->descriptor.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  listener_.reset();
  ::unlink((folders_.scratch / manager_socket_name).c_str());
  ucred executor{};
  socklen_t size = sizeof executor;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &executor, &size) != 0) {
    stop();
    return;
  }
  executor_id_ = executor.pid;
  order({.wrapped_executor = executor.pid});
  attach(std::move(socket));
  if (events_.on_connected) events_.on_connected();
}

void Process::attach(Descriptor socket) {
  connected_ = true;
  socket_.emplace(loop_, std::move(socket));
  socket_->watch.when_readable([this] { receive(); });
}

void Process::send(wire::MessageType type, const wire::Blob& body,
                   std::span<const int> descriptors) {
  const wire::Blob frame = executor_frame(type, body);
  outgoing_.insert(outgoing_.end(), frame.begin(), frame.end());
  if (outgoing_.size() == frame.size()) flush(descriptors);
}

void Process::flush(std::span<const int> descriptors) {
  const std::ptrdiff_t sent =
      socket_ ? base::send_with_descriptors(socket_->descriptor.get(), outgoing_, descriptors) : -1;
  if (sent < 0 && (!socket_ || errno != EAGAIN)) {
    missed_ = true;
    outgoing_.clear();
  }
  if (sent > 0) outgoing_.erase(outgoing_.begin(), outgoing_.begin() + sent);
  if (!outgoing_.empty()) socket_->watch.when_writable([this] { flush(); });
}

void Process::receive() {
  if (!socket_ || stopped_reading_) return;
  std::array<std::byte, read_size> buffer;  // NOLINT(*-member-init): only what is read is used
  const ssize_t size = ::recv(socket_->descriptor.get(), buffer.data(), buffer.size(), 0);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
    // A Unix socket that is closed with bytes unread resets its peer.
    missed_ = missed_ || size < 0;
    socket_.reset();
    return;
  }
  if (size > 0) incoming_.insert(incoming_.end(), buffer.begin(), buffer.begin() + size);
  try {
    while (const auto message = take_executor_frame(incoming_)) {
      if (events_.on_message) events_.on_message(*message);
    }
    socket_->watch.when_readable([this] { receive(); });
  } catch (const Error& error) {
    // Closing the socket would make the executor end itself, and hide the reason.
    stopped_reading_ = true;
    if (events_.on_protocol_error) events_.on_protocol_error(error);
    stop();
  }
}

bool Process::read_output(Channel channel) {
  auto& pipe = pipes_.at(static_cast<std::size_t>(channel));
  if (!pipe) return false;
  std::array<char, read_size> buffer;  // NOLINT(*-member-init): only what is read is used
  const ssize_t size = ::read(pipe->descriptor.get(), buffer.data(), buffer.size());
  if (size == 0) pipe.reset();
  if (size <= 0) return false;
  output_.add(channel, {buffer.data(), static_cast<std::size_t>(size)}, base::Clock::now());
  pass_on_output();
  return true;
}

void Process::watch_output(Channel channel) {
  auto& pipe = pipes_.at(static_cast<std::size_t>(channel));
  if (!pipe) return;
  pipe->watch.when_readable([this, channel] {
    read_output(channel);
    watch_output(channel);
  });
}

Descriptor Process::open_worker_output(std::uint32_t workers) {
  auto [ours, theirs] = base::socket_pair(SOCK_SEQPACKET);
  ::fcntl(theirs.get(), F_SETFL, 0);
  workers_ = workers;
  worker_output_.emplace(loop_, std::move(ours));
  watch_worker_output();
  return std::move(theirs);
}

bool Process::read_worker_output() {
  constexpr int packets_per_read = 64;
  struct {
    wire::WorkerOutput head;
    std::array<char, wire::WorkerOutput::max_text> text{};
  } packet;
  int count = 0;
  for (; worker_output_ && count < packets_per_read; ++count) {
    const ssize_t size = ::recv(worker_output_->descriptor.get(), &packet, sizeof packet, 0);
    if (size == 0) worker_output_.reset();
    if (size <= 0) break;
    if (std::cmp_less(size, sizeof packet.head) || packet.head.worker >= workers_) continue;
    output_.add(packet.head.descriptor == STDOUT_FILENO ? Channel::Stdout : Channel::Stderr,
                {packet.text.data(), static_cast<std::size_t>(size) - sizeof packet.head},
                base::Clock::now(), packet.head.worker);
  }
  pass_on_output();
  return count > 0;
}

void Process::watch_worker_output() {
  if (!worker_output_) return;
  worker_output_->watch.when_readable([this] {
    read_worker_output();
    watch_worker_output();
  });
}

void Process::pass_on_output() {
  std::vector<wire::OutputLine> lines = output_.take_lines();
  if (!lines.empty() && events_.on_output) events_.on_output(std::move(lines));
}

void Process::limit_memory(std::uint64_t bytes) { order({.memory_limit = bytes}); }

void Process::order(const KeeperOrder& order) const {
  ::send(lifeline_.get(), &order, sizeof order, MSG_NOSIGNAL);
}

void Process::stop() {
  if (!keeper_) return;
  listener_.reset();
  ::shutdown(lifeline_.get(), SHUT_WR);
  ::kill(keeper_id_, SIGCONT);  // The number is its own until it is reaped here.
}

pid_t Process::id() {
  read_lifeline();
  return executor_id_;
}

/// False once it has closed.
bool Process::read_lifeline() {
  std::array<std::byte, sizeof(KeeperReport)> bytes{};
  while (true) {
    const ssize_t size = ::recv(lifeline_.get(), bytes.data(), bytes.size(), 0);
    if (size == sizeof executor_id_) {
      executor_id_ = base::load<pid_t>(bytes.data());
    } else if (size == sizeof(KeeperReport)) {
      report_ = std::bit_cast<KeeperReport>(bytes);
    } else if (size >= 0 || errno != ECONNRESET) {
      // A reset, for an order that was left unread, comes once and ahead of what was sent.
      return size != 0;
    }
  }
}

void Process::reap() {
  ::waitpid(keeper_id_, nullptr, 0);
  keeper_.reset();
  listener_.reset();
  remove_folders(folders_);  // The keeper may have been killed, or faster than the files.
  // Without a report the keeper was killed, and the executor with it.
  const KeeperReport report = report_.value_or(KeeperReport{.signal = SIGKILL});
  for (int reads = 0; reads < reads_to_drain; ++reads) {
    receive();
    bool more_output = read_worker_output();
    more_output = read_output(Channel::Stdout) || more_output;
    if (!read_output(Channel::Stderr) && !more_output && !socket_) break;
  }
  socket_.reset();
  pipes_[0].reset();
  pipes_[1].reset();
  worker_output_.reset();
  output_.finish();
  pass_on_output();
  if (events_.on_ended) std::exchange(events_.on_ended, nullptr)(report);
}

std::string describe_end(int signal, int exit_status) {
  if (signal == 0) return fmt::format("exit status {}", exit_status);
  // Those that end a process. glibc can name them only from 2.32 on.
#define RFAAS_NAMED(signal) {signal, #signal}
  static const std::map<int, const char*> names{
      RFAAS_NAMED(SIGHUP),  RFAAS_NAMED(SIGINT),  RFAAS_NAMED(SIGQUIT), RFAAS_NAMED(SIGILL),
      RFAAS_NAMED(SIGTRAP), RFAAS_NAMED(SIGABRT), RFAAS_NAMED(SIGBUS),  RFAAS_NAMED(SIGFPE),
      RFAAS_NAMED(SIGKILL), RFAAS_NAMED(SIGUSR1), RFAAS_NAMED(SIGSEGV), RFAAS_NAMED(SIGUSR2),
      RFAAS_NAMED(SIGPIPE), RFAAS_NAMED(SIGALRM), RFAAS_NAMED(SIGTERM), RFAAS_NAMED(SIGXCPU),
      RFAAS_NAMED(SIGXFSZ), RFAAS_NAMED(SIGPROF), RFAAS_NAMED(SIGSYS),  RFAAS_NAMED(SIGVTALRM)};
#undef RFAAS_NAMED
  const auto name = names.find(signal);
  if (name == names.end()) return fmt::format("signal {}", signal);
  return fmt::format("{} ({})", name->second, ::strsignal(signal));
}

}  // namespace rfaas::node
