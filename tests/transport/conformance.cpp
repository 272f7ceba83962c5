#include "tests/transport/conformance.hpp"

#include <sys/mman.h>

#include <filesystem>
#include <future>
#include <thread>

#include "rdmalib/transport/devices.hpp"

namespace rdmalib::test {

std::string backend_name(const testing::TestParamInfo<Backend>& info) { return info.param.name; }
void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

Backend shm_backend() {
  return {"shm", TransportKind::Shm, [] { return ""; }};
}

Backend tcp_backend() {
  return {"tcp", TransportKind::Tcp, [] { return "127.0.0.1"; }};
}

std::vector<std::string> peer_command(const Endpoint& endpoint) {
  return {TRANSPORT_PEER, std::to_string(static_cast<int>(endpoint.kind)), endpoint.address,
          std::to_string(endpoint.port), endpoint.tcp ? "tcp" : "own"};
}

std::string rdma_address() {
  for (const NetworkAddress& address : network_addresses()) {
    if (!address.rdma_device.empty()) return address.ip_address;
  }
  throw std::runtime_error("this machine has no RDMA device: run the test with scripts/guest");
}

Head head_of(std::uint64_t number) {
  Head head{};
  fill(head, number);
  base::store(head.data(), number);
  return head;
}

std::uint64_t number_of(base::Bytes message) { return base::load<std::uint64_t>(message.data()); }

void fill(base::MutableBytes bytes, std::uint64_t seed) {
  constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
  std::uint64_t word = (seed + 1) * odd * odd;
  std::size_t at = 0;
  for (; at + sizeof word <= bytes.size(); at += sizeof word, word += odd)
    base::store(&bytes[at], word);
  for (; at < bytes.size(); ++at, word >>= 8U) bytes[at] = static_cast<std::byte>(word);
}

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  fill(bytes, seed);
  return bytes;
}

bool same(base::Bytes left, base::Bytes right) {
  return left.size() == right.size() &&
         (left.empty() || std::memcmp(left.data(), right.data(), left.size()) == 0);
}

std::optional<Cause> failure_of(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const TransportError& error) {
    return error.cause();
  }
}

void eventually(const std::function<bool()>& condition) {
  const base::Deadline deadline = base::after(hang_timeout);
  while (!condition()) {
    if (base::Clock::now() > deadline) throw std::runtime_error("the test has waited in vain");
    std::this_thread::yield();
  }
}

TransportError await_failure(Connection& connection) {
  try {
    while (true) {
      eventually([&] {
        connection.arm();
        return !connection.poll().empty();
      });
    }
  } catch (const TransportError& error) {
    return error;
  }
}

std::size_t open_descriptors() {
  const std::filesystem::directory_iterator entries("/proc/self/fd");
  return static_cast<std::size_t>(std::distance(begin(entries), end(entries)));
}

Buffer::Buffer(Connection& owner, std::size_t size, std::uint64_t seed, Access access)
    : first_seed(seed),
      file(base::sealed_memory_file("test-buffer", size)),
      mapping(base::Mapping::shared(file.get(), size, PROT_READ | PROT_WRITE)),
      bytes(mapping.bytes().first(size)) {
  fill(bytes, seed);
  region = owner.domain().register_memory({bytes, access, file.get()});
}

Pair::Pair(Listener& listener, const TransportOptions& options) {
  auto dialled = std::async(std::launch::async, [&] {
    return connect(listener.endpoint(), token, base::after(hang_timeout), options);
  });
  server = listener.accept(token, base::after(hang_timeout));
  client = dialled.get();
  if (!server) throw std::runtime_error("the listener accepted nobody");
}

void Pair::advance_other(const Connection& end) const {
  Connection* other = &end == client.get() ? server.get() : client.get();
  if (other != nullptr) failure_of([&] { other->completed({}); });
}

base::MutableBytes Pair::receive(Connection& end) const {
  base::MutableBytes message;
  eventually([&] {
    advance_other(end);
    message = end.poll();
    return !message.empty();
  });
  return message;
}

void Pair::finish(Connection& end, Ticket ticket) const {
  eventually([&] {
    advance_other(end);
    return end.completed(ticket);
  });
}

RemoteAddress Pair::share(Connection& owner, const Buffer& buffer) const {
  const RemoteAddress start = owner.expose(*buffer.region);
  owner.send({}, std::as_bytes(std::span(&start, 1)));
  const base::Bytes body = receive(&owner == client.get() ? *server : *client).subspan(head_size);
  return {number_of(body), number_of(body.subspan(sizeof start.address))};
}

Cause Pair::client_failure(const std::function<void()>& operation) const {
  try {
    operation();
    while (true) receive(*client);
  } catch (const TransportError& error) {
    return error.cause();
  }
}

}  // namespace rdmalib::test
