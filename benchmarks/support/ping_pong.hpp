#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>

#include "base/bytes.hpp"
#include "benchmarks/support/report.hpp"
#include "common/program/command_line.hpp"

/// What the floors and the gRPC peer share: their flags, their check and their report.
namespace rfaas::bench {

inline constexpr std::size_t largest_ping = std::size_t{1} << 30;

struct PingPong {
  std::size_t size = 8;
  std::size_t repetitions = 10'000;
  std::optional<settings::Address> serve;
  std::optional<settings::Address> server;
  std::string stats_file;

  static program::CommandLine& add_flags(program::CommandLine& command_line);
  PingPong() = default;
  explicit PingPong(const program::Arguments& arguments);

  /// Throws UsageError if there is none.
  [[nodiscard]] const settings::Address& server_address() const;

  /// Times `exchange`, which sends `request` and returns the answer. Each request starts with a
  /// number of its own, which must come back. All of the last answer is compared.
  template <class Exchange>
  Times time(base::MutableBytes request, Exchange exchange) const {
    for (std::size_t at = 0; at < size; ++at) request[at] = static_cast<std::byte>(at % 251);
    std::uint64_t number = 0;
    base::Bytes answer;
    Times times = time_steps(repetitions, Time::max(), Time::zero(), [&] {
      base::store(request.data(), ++number);
      answer = exchange();
      if (base::load<std::uint64_t>(answer.data()) != number) throw_wrong_answer();
    });
    if (!std::ranges::equal(request, answer)) throw_wrong_answer();
    return times;
  }

  /// Prints JSON, and writes the CSV if that was asked for.
  void report(const Times& times) const;

  /// Prints the line that whoever started a server waits for.
  void announce(std::uint16_t port) const;

  [[noreturn]] static void throw_wrong_answer() {
    throw std::runtime_error("wrong result: the answer is not the request");
  }
};

}  // namespace rfaas::bench
