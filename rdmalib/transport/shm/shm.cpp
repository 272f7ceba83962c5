#include "rdmalib/transport/shm/shm.hpp"

#include <fmt/core.h>
#include <sys/un.h>

#include <optional>
#include <utility>

#include "base/text.hpp"
#include "rdmalib/transport/shm/shm_connection.hpp"

namespace rdmalib::shm {
namespace {

thread_local std::weak_ptr<std::optional<LocalEnd>> prepared_end;

LocalEnd take_local_end() {
  const auto prepared = std::exchange(prepared_end, {}).lock();
  if (!prepared || !*prepared || (*prepared)->domain->inherited()) return {};
  return *std::exchange(*prepared, std::nullopt);
}

std::unique_ptr<Connection> join(base::Descriptor socket, LocalEnd& local,
                                 std::span<base::Descriptor> passed) {
  if (passed.size() != LocalEnd::passed_count) {
    throw_protocol_error(fmt::format("passed {} descriptors in the handshake, not {}",
                                     passed.size(), LocalEnd::passed_count));
  }
  return std::make_unique<ShmConnection>(std::move(socket), local,
                                         passed.first<LocalEnd::passed_count>());
}

class ShmListener final : public SocketListener {
 public:
  using SocketListener::SocketListener;

 private:
  std::unique_ptr<Connection> admit(base::Descriptor socket,
                                    std::vector<base::Descriptor> passed) override {
    LocalEnd local = take_local_end();
    const int number = socket.get();
    auto connection = join(std::move(socket), local, passed);
    return welcome(number, local.passed()) ? std::move(connection) : nullptr;
  }
};

Prepared prepare_end(const Settings& /*settings*/) {
  auto end = std::make_shared<std::optional<LocalEnd>>(std::in_place);
  prepared_end = end;
  return end;
}

std::unique_ptr<Connection> connect_to(const Endpoint& endpoint, const Token& token,
                                       base::Deadline deadline,
                                       const TransportOptions& /*options*/) {
  const SocketAddress address = abstract_address(endpoint.address);
  base::Descriptor socket = open_socket(address, SOCK_SEQPACKET);
  LocalEnd local = take_local_end();
  auto passed = dial(socket.get(), address, "@" + base::printable(endpoint.address), token,
                     local.passed(), deadline);
  return join(std::move(socket), local, passed);
}

}  // namespace

SocketAddress abstract_address(const std::string& name) {
  SocketAddress address;
  auto& local = reinterpret_cast<sockaddr_un&>(address.storage);
  if (name.empty() || name.size() >= sizeof local.sun_path) {
    throw TransportError(TransportError::Cause::Unavailable,
                         fmt::format("a shm address is 1 to {} bytes long, not {}",
                                     sizeof local.sun_path - 1, name.size()));
  }
  local.sun_family = AF_UNIX;
  name.copy(&local.sun_path[1], name.size());
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return address;
}

std::unique_ptr<Listener> listen() {
  std::array<std::uint64_t, 2> random{};
  base::fill_random(std::as_writable_bytes(std::span(random)));
  const std::string name = fmt::format("rfaas-{:016x}{:016x}", random[0], random[1]);
  SocketAddress address = abstract_address(name);
  return std::make_unique<ShmListener>(listen_at(address, SOCK_SEQPACKET),
                                       Endpoint{TransportKind::Shm, name, 0});
}

Driver driver() {
  return {
      [](const std::string& /*address*/, const TransportOptions& /*options*/) { return listen(); },
      connect_to, prepare_end};
}

}  // namespace rdmalib::shm
