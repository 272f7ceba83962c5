#include "benchmarks/task_bench/systems.hpp"

namespace rfaas::task_bench {
namespace {

int run_task_bench(program::Words words) {
  const program::Arguments arguments = Sweep::parse(words);
  const std::string system =
      arguments.choice("system", {"rfaas", "mpi", "openmp"}).value_or("rfaas");
  const cli::ClientFlags flags = cli::read_client_flags(arguments);
  const Sweep sweep(arguments);
  if (system == "mpi") sweep_mpi(sweep.workers(), flags.transport, words);
  if (system == "openmp") {
    sweep_openmp(sweep);
  } else {
    sweep_rfaas(sweep, flags);
  }
  return 0;
}

}  // namespace
}  // namespace rfaas::task_bench

int main(int argc, char** argv) {
  return rfaas::program::run_main("task_bench", argc, argv, rfaas::task_bench::run_task_bench);
}
