// The process that serves one lease: it loads the library, and runs a worker thread for each core.

#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "executor/faults.hpp"
#include "executor/library.hpp"
#include "executor/manager_link.hpp"
#include "executor/worker.hpp"
#include "rdmalib/out_of_memory.hpp"
#include "rdmalib/transport/fabric/fabric.hpp"

namespace rfaas::executor {
namespace {

/// Ends the process with no call to blame: the client finds its executor lost.
[[noreturn]] void give_up(std::string_view reason) {
  if (!reason.empty()) fmt::print(stderr, "executor: {}\n", reason);
  ::kill(::getpid(), SIGKILL);
  ::_exit(1);  // The first process of a container cannot kill itself.
}

void prepare_process() {
  // A scheduler or a terminal signals the whole job. The manager then drains, and ends us itself.
  // Unlike an ignored signal, a handled one is back to normal in a program that a function runs.
  struct sigaction shrug{};
  shrug.sa_handler = [](int) {};
  shrug.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE}) ::sigaction(signal, &shrug, nullptr);

  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));

  // With `ulimit -s unlimited`, as is usual on clusters, threads would get a mere 2 MiB.
  pthread_attr_t attributes;
  std::size_t stack_size = 0;
  ::pthread_getattr_default_np(&attributes);
  ::pthread_attr_getstacksize(&attributes, &stack_size);
  ::pthread_attr_setstacksize(&attributes, std::max(stack_size, std::size_t{8} << 20));
  ::pthread_attr_setguardsize(&attributes, std::size_t{1} << 20);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

void pin_this_thread(std::uint32_t cpu) {
  std::vector<cpu_set_t> set(cpu / CPU_SETSIZE + 1);
  const std::size_t size = set.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, set.data());
  if (::sched_setaffinity(0, size, set.data()) != 0) {
    rdmalib::throw_errno(fmt::format("pin a worker to CPU {}", cpu));
  }
}

/// The status page stays mapped until the process ends, for a fault may come at any time.
wire::WorkerStatus* map_status(const rdmalib::Descriptor& file, std::uint32_t workers) {
  const std::size_t size = sizeof(wire::ExecutorStatus) + workers * sizeof(wire::WorkerStatus);
  if (rdmalib::sealed_size(file.get()) < size) {
    throw Error(ErrorCode::ProtocolError, "the status page is too small");
  }
  void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) rdmalib::throw_errno("map the status page");
  auto* status = static_cast<wire::ExecutorStatus*>(page);
  record_faults(*status);
  return reinterpret_cast<wire::WorkerStatus*>(status + 1);
}

class Executor {
 public:
  Executor(wire::Load order, std::span<rdmalib::Descriptor, 2> files, const Moment& process_start)
      : order_(std::move(order)),
        process_start_(process_start),
        statuses_(map_status(files[1], order_.workers)),
        library_(std::move(files[0])),
        finished_(rdmalib::own(::eventfd(0, EFD_CLOEXEC), "create an eventfd")) {
    for (std::uint32_t i = 0; i < order_.workers; ++i) {
      listeners_.push_back(rdmalib::listen(order_.transport, order_.listen_address, order_.fabric));
    }
  }

  [[nodiscard]] wire::Loaded describe() const {
    wire::Loaded loaded{.functions = library_.names()};
    for (const auto& listener : listeners_) {
      loaded.workers.push_back({listener->endpoint().address, listener->endpoint().port});
    }
    return loaded;
  }

  /// Answers the manager's probes until every worker has been told goodbye.
  void run(ManagerLink& manager) {
    const rdmalib::Deadline token_expiry = rdmalib::after(order_.token_lifetime);
    std::vector<std::jthread> threads;
    try {
      for (std::uint32_t i = 0; i < order_.workers; ++i) {
        threads.emplace_back([this, i, token_expiry] { run_worker(i, token_expiry); });
      }
      for (std::uint64_t running = order_.workers; running > 0;) running -= attend(manager);
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }

 private:
  /// Waits for one event, and returns how many workers have finished.
  std::uint64_t attend(ManagerLink& manager) {
    std::array<pollfd, 2> events{{{manager.descriptor(), POLLIN, 0}, {finished_.get(), POLLIN, 0}}};
    if (::poll(events.data(), events.size(), -1) < 0) return 0;
    if (events[0].revents != 0) {
      const auto frame = manager.receive();
      if (!frame) give_up({});
      if (frame->type == wire::Probe::type) manager.send(wire::Probe{});
    }
    eventfd_t finished = 0;
    if (events[1].revents != 0 && ::eventfd_read(finished_.get(), &finished) != 0) {
      rdmalib::throw_errno("read the executor's own descriptor, which a function has closed");
    }
    return finished;
  }

  void run_worker(std::uint32_t index, rdmalib::Deadline token_expiry) {
    using rdmalib::TransportError;
    try {
      if (index < order_.cpus.size()) pin_this_thread(order_.cpus[index]);
      auto connection = listeners_[index]->accept(order_.token, token_expiry);
      listeners_[index].reset();
      if (!connection) give_up("the client did not connect before its token expired");
      Worker(index, std::move(connection), library_, order_.hot_timeout,
             Meter(statuses_[index], process_start_))
          .serve();
    } catch (const TransportError& error) {
      // The client may not have seen the connection fail, but it will hear that the process ended.
      give_up(error.cause() == TransportError::Cause::Disconnected ? "" : error.what());
    } catch (const std::exception& error) {
      give_up(error.what());
    } catch (...) {
      give_up("a function ended its worker's thread");
    }
    ::eventfd_write(finished_.get(), 1);
  }

  wire::Load order_;
  Moment process_start_;
  wire::WorkerStatus* statuses_;
  Library library_;
  rdmalib::Descriptor finished_;
  std::vector<std::unique_ptr<rdmalib::Listener>> listeners_;
};

std::unique_ptr<Executor> load(ManagerLink::Frame frame, const Moment& process_start) {
  auto order = wire::decode<wire::Load>(frame.body);
  if (frame.type != wire::Load::type || order.version != wire::protocol_version ||
      frame.descriptors.size() != 2) {
    throw Error(ErrorCode::ProtocolError,
                "the executor program and its manager come from different releases");
  }
  return std::make_unique<Executor>(std::move(order), std::span(frame.descriptors).first<2>(),
                                    process_start);
}

/// Loading libfabric takes as long as hundreds of leases, so it is done before one comes.
void prepare_fabric() {
  const char* provider = std::getenv(wire::fabric_variable);
  if (provider == nullptr) return;
  try {
    rdmalib::fabric::devices({.provider = provider});
  } catch (const rdmalib::TransportError&) {
    // A lease that needs it will fail with the reason. The others can still be served.
  }
}

int run(const char* socket_path) {
  const Moment process_start = Moment::now();
  prepare_process();
  ManagerLink manager(socket_path);
  prepare_fabric();
  auto frame = manager.receive();
  if (!frame) return 0;

  wire::Failure failure;
  try {
    const auto executor = load(std::move(*frame), process_start);
    manager.send(executor->describe());
    executor->run(manager);
    return 0;
  } catch (const Error& error) {
    failure = {error.code(), error.what()};
  } catch (const rdmalib::TransportError& error) {
    failure = {ErrorCode::TransportUnavailable, error.what()};
  } catch (const std::bad_alloc& error) {
    failure = {ErrorCode::OutOfMemory, error.what()};
  } catch (const std::exception& error) {
    failure = {ErrorCode::SystemError, error.what()};
  }
  manager.send(failure);
  return 1;
}

}  // namespace
}  // namespace rfaas::executor

/// Replaces the C library's for the functions' sake. That one would destroy the library's static
/// objects under the feet of the other workers, which could then return wrong results.
extern "C" __attribute__((visibility("default"))) void exit(int status) noexcept {
  rfaas::executor::blame(rfaas::wire::Fault::Other, 0);
  static_cast<void>(std::fflush(nullptr));
  ::_exit(status);
}

int main(int count, char** arguments) {
  try {
    return rfaas::executor::run(count > 1 ? arguments[1] : nullptr);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "executor: %s\n", error.what()));
    return 2;
  }
}
