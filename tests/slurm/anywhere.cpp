// Calls each worker of a lease, wherever it is run: anywhere LIBRARY CORES [FILE]
// With a file, it makes that and then waits to be ended.

#include <unistd.h>

#include <fstream>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include <rfaas/rfaas.hpp>

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments, arguments + count);
  const rfaas::Lease lease = rfaas::Client::from_environment().lease(
      {.library = words.at(1),
       .cores = static_cast<unsigned>(std::stoul(words.at(2))),
       .wait = std::chrono::minutes(1)});
  std::set<std::string> nodes;
  for (unsigned worker = 0; worker < lease.cores(); ++worker) {
    std::string out(words[1].size(), '\0');
    lease.function("echo").execute(words[1], out, {.worker = worker});
    if (out == words[1]) nodes.insert(lease.node(worker));
  }
  std::string line = "served by";
  for (const std::string& node : nodes) line += " " + node;
  std::cout << line + "\n" << std::flush;
  if (words.size() == 3) return 0;
  std::ofstream(words.at(3)).close();
  while (true) ::pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
