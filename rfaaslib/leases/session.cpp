#include "rfaaslib/leases/session.hpp"

namespace rfaas::detail {

using namespace std::chrono_literals;

Error lease_released() { return {ErrorCode::LeaseEnded, "the lease has been released"}; }

Session::Session(ControlThread& thread, std::string server, std::chrono::milliseconds timeout,
                 const Opener& open, control::PeerHandlers handlers)
    : thread_(thread),
      server_(std::move(server)),
      reply_timeout_(3 * timeout + 10s),
      peer_(std::make_shared<std::unique_ptr<control::Peer>>()) {
  if (!handlers.on_message)
    handlers.on_message = [](const control::Message& message) { message.refuse(); };
  handlers.on_closed = [this, then = std::move(handlers.on_closed)](const Error& error) {
    closed_ = true;
    if (then) then(error);
  };
  thread_.run([&] { *peer_ = open(thread_.loop(), std::move(handlers)); });
}

Session::~Session() {
  thread_.run([this] { peer_->reset(); });
}

std::string Session::remote_address() {
  std::string address;
  thread_.run([&] { address = (*peer_)->remote_address(); });
  return address;
}

}  // namespace rfaas::detail
