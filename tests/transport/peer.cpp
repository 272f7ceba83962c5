// A peer in a process of its own, for tests to kill: transport_peer KIND ADDRESS PORT tcp|own.
// It connects with a token of zeros and echoes every message.

#include <algorithm>
#include <string>

#include "rdmalib/transport/transport.hpp"

int main(int count, char** arguments) {
  using namespace rdmalib;
  if (count != 5) return 2;
  const Endpoint endpoint{static_cast<TransportKind>(std::stoi(arguments[1])), arguments[2],
                          static_cast<std::uint16_t>(std::stoi(arguments[3])),
                          std::string(arguments[4]) == "tcp"};
  try {
    const auto connection = connect(endpoint, Token{}, base::after(std::chrono::minutes(1)));
    while (true) {
      connection->sleep(base::never);
      const base::Bytes message = connection->poll();
      if (message.empty()) continue;
      Head head{};
      std::ranges::copy(message.first(head_size), head.begin());
      connection->send(head, message.subspan(head_size));
    }
  } catch (const TransportError&) {
    return 1;
  }
}
