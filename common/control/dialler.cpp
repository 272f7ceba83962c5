#include "common/control/dialler.hpp"

#include <sys/eventfd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "base/os/locks.hpp"
#include "base/text.hpp"

namespace rfaas::control {

/// getaddrinfo cannot be interrupted, so its thread shares this and may outlive the dialler.
struct Dialler::Lookup {
  base::Descriptor finished = base::own(::eventfd(0, EFD_CLOEXEC), "create an eventfd");
  base::Mutex mutex;
  std::vector<SocketAddress> addresses RFAAS_GUARDED_BY(mutex);
  std::string failure RFAAS_GUARDED_BY(mutex);

  void run(const Address& address) {
    const base::Lock lock(mutex);
    try {
      addresses = resolve(address);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    ::eventfd_write(finished.get(), 1);
  }
};

Dialler::Dialler(EventLoop& loop, Address address, base::Deadline deadline, Done done)
    : loop_(loop),
      address_(std::move(address)),
      deadline_(deadline),
      done_(std::move(done)),
      timer_(loop) {
  timer_.at(base::Clock::now(), [this] { start(); });
}

void Dialler::start() {
  untried_ = resolve_numeric(address_);
  if (!untried_.empty()) {
    try_next();
    return;
  }
  try {
    look_up_name();
  } catch (const std::system_error& error) {
    finish(Error(ErrorCode::SystemError, error.what()));
  }
}

void Dialler::look_up_name() {
  lookup_ = std::make_shared<Lookup>();
  std::thread([lookup = lookup_, address = address_] { lookup->run(address); }).detach();
  watch_.emplace(loop_, lookup_->finished.get());
  watch_->when_readable([this] {
    {
      const base::Lock lock(lookup_->mutex);
      untried_ = std::move(lookup_->addresses);
      last_failure_ = lookup_->failure;
    }
    try_next();
  });
}

void Dialler::try_next() {
  watch_.reset();
  while (!untried_.empty()) {
    const SocketAddress address = untried_.front();
    untried_.erase(untried_.begin());
    socket_ = tcp_socket(address);
    if (!socket_ ||
        (::connect(socket_.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)) {
      last_failure_ = base::errno_text(errno);
      continue;
    }
    watch_.emplace(loop_, socket_.get());
    watch_->when_writable([this] { check_attempt(); });
    const auto now = base::Clock::now();
    const auto part = (deadline_ - now) / (std::ssize(untried_) + 1);
    timer_.at(untried_.empty() ? base::never : now + part, [this] { try_next(); });
    return;
  }
  finish(Error(ErrorCode::Unreachable, last_failure_));
}

void Dialler::check_attempt() {
  int code = 0;
  socklen_t size = sizeof code;
  if (::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &code, &size) != 0) code = errno;
  if (code == 0) {
    finish(std::move(socket_));
    return;
  }
  last_failure_ = base::errno_text(code);
  if (code == ECONNREFUSED) last_failure_ += " (nobody listens there: is the manager running?)";
  try_next();
}

void Dialler::finish(Outcome<base::Descriptor> outcome) {
  watch_.reset();
  timer_.cancel();
  std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace rfaas::control
