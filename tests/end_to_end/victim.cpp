// A client for a test to kill: victim DATABASE TRANSPORT LIBRARY STAGE PEER_TIMEOUT_MS

#include <unistd.h>

#include <array>
#include <iostream>
#include <string>
#include <vector>

#include <rfaas/rfaas.hpp>

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments, arguments + count);
  const rfaas::Lease lease =
      rfaas::Client::from_database(
          words.at(1), {.peer_timeout = std::chrono::milliseconds(std::stoi(words.at(5)))})
          .lease({.library = words.at(3),
                  .cores = 2,
                  .transport = rfaas::parse_transport(words.at(2)),
                  .wait = std::chrono::minutes(1)});
  std::array<pid_t, 1> executor{};
  lease.function("process_id").execute({}, executor);
  rfaas::Future call;
  if (words.at(4) == "calling") call = lease.function("loops").async({}, {});
  std::cout << "executor " << executor[0] << '\n' << std::flush;
  while (true) ::pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
