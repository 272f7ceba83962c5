#include "benchmarks/support/ping_pong.hpp"

namespace rfaas::bench {

program::CommandLine& PingPong::add_flags(program::CommandLine& command_line) {
  return command_line.option("s,size", "SIZE", "Bytes each way (default: 8)")
      .option("repetitions", "N", "How many to time (default: 10000)")
      .option("serve", "HOST:PORT", "Answer clients here, one after the other, for ever")
      .option("server", "HOST:PORT", "Time round trips to this server")
      .option("output-stats", "FILE", "Write each repetition's time as CSV, in nanoseconds");
}

PingPong::PingPong(const program::Arguments& arguments)
    : serve(arguments.address("serve")),
      server(arguments.address("server")),
      stats_file(arguments.text("output-stats").value_or("")) {
  arguments.at_most_one_of({"serve", "server"});
  size = arguments.size("size", sizeof(std::uint64_t), largest_ping).value_or(size);
  repetitions = arguments.integer<std::size_t>("repetitions", 1, 100'000'000).value_or(repetitions);
}

const settings::Address& PingPong::server_address() const {
  if (!server) throw program::UsageError("give either --serve or --server");
  return *server;
}

void PingPong::report(const Times& times) const {
  Fields fields{{"repetitions", times.size()}};
  add_figures(fields, times);
  program::print(as_json(fields));
  if (!stats_file.empty()) write_csv(stats_file, times);
}

void PingPong::announce(std::uint16_t port) const {
  program::print("listening on " + settings::to_string({serve->host, port}) + '\n');
}

}  // namespace rfaas::bench
