// Cold starts with more to them than a small library.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/os/descriptor.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"
#include "benchmarks/support/library_copies.hpp"
#include "common/control/digest.hpp"
#include "common/control/ids.hpp"

namespace rfaas::bench {

namespace fs = std::filesystem;

Times time_hash_and_copy(const PingPong& flags) {
  const ScratchFolder folder;
  std::ofstream(folder.path() / "original") << std::string(flags.size, 'x');
  std::vector<std::byte> buffer(std::size_t{256} << 10);
  Times times;
  while (times.size() < flags.repetitions) {
    const auto start = Clock::now();
    const auto from = base::own(::open((folder.path() / "original").c_str(), O_RDONLY), "read");
    const auto to =
        base::own(::open((folder.path() / "copy").c_str(), O_WRONLY | O_CREAT, 0600), "write");
    control::Sha256 hash;
    for (ssize_t size = 0; (size = ::read(from.get(), buffer.data(), buffer.size())) > 0;) {
      const auto piece = base::Bytes(buffer).first(static_cast<std::size_t>(size));
      hash.add(piece);
      base::write_all(to.get(), piece, "write");
    }
    static_cast<void>(hash.finish());
    times.push_back(Clock::now() - start);
    fs::remove(folder.path() / "copy");
  }
  return times;
}

Times time_whole_runs(const PingPong& flags) {
  const fs::path root = base::installation_root();
  std::array<std::string, 6> words{
      root / "bin/rfaas", "run", root / "examples/libfunctions.so", "echo", "--input", "/dev/null"};
  std::array<char*, 7> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  return time_steps(flags.repetitions, Time::max(), Time::zero(), [&] {
    pid_t process = 0;
    int status = 0;
    if (::posix_spawn(&process, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0 ||
        ::waitpid(process, &status, 0) != process || status != 0) {
      throw std::runtime_error("rfaas run has failed");
    }
  });
}

int run_application(program::Words words) {
  constexpr std::size_t file_size = 1024;
  constexpr std::size_t per_folder = 100;
  Benchmarker benchmarker(
      program::CommandLine("bench_probe application", "Times cold starts with many files of 1 KiB.")
          .option("files", "N", "How many (default: 1000)")
          .flag("uncached", "Give each lease files that neither side has seen"),
      {.repetitions = 3, .cores = 1}, words);
  const auto count = benchmarker.arguments().integer<std::size_t>("files", 1).value_or(1000);
  const bool uncached = benchmarker.arguments().has("uncached");
  const ScratchFolder data;
  Workload workload = benchmarker.workload();
  workload.lease.files = {data.path()};
  const std::size_t rounds = std::exchange(workload.repetitions, 1);
  workload.warmup_repetitions = uncached ? 0 : 1;

  Times times;
  benchmarker.with_client([&](const Client& client) {
    while (times.size() < rounds) {
      for (std::size_t file = 0; file < count && (uncached || times.empty()); ++file) {
        const fs::path folder = data.path() / std::to_string(file / per_folder);
        fs::create_directory(folder);
        std::string text = control::to_hex(control::random_id());
        text.resize(file_size);
        std::ofstream(folder / std::to_string(file)) << text;
      }
      // A client reads a file again for as long as it has just been written.
      if (!uncached && times.empty()) std::this_thread::sleep_for(std::chrono::seconds(2));
      times.push_back(
          measure_cold_starts(client, workload, std::chrono::milliseconds(30), false).times.at(0));
    }
  });
  const double median = microseconds(Distribution(std::move(times)).median());
  program::print(as_json({{"median_us", reports::Cell(median, 1)},
                          {"file_us", reports::Cell(median / static_cast<double>(count), 2)}}));
  return 0;
}

}  // namespace rfaas::bench
