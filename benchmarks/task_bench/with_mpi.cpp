// Starts the ranks of mpi_ranks.cpp under Open MPI, on this machine and its loopback interface.

#include <unistd.h>

#include "base/os/descriptor.hpp"
#include "base/os/installation.hpp"
#include "benchmarks/support/cores.hpp"
#include "benchmarks/task_bench/systems.hpp"

namespace rfaas::task_bench {

void sweep_mpi(unsigned ranks, Transport transport, program::Words words) {
  if (transport != Transport::Auto && transport != Transport::Shm && transport != Transport::Tcp) {
    throw program::UsageError("--system mpi takes --transport shm or tcp");
  }
  const auto program = base::installation_root() / "benchmarks/task_bench_ranks";
  if (!exists(program)) {
    throw std::runtime_error(program.string() + " is missing: install Open MPI, and build again");
  }
  // The ranks bind themselves to cores, since mpirun would ignore which ones this process may use.
  const std::string count = std::to_string(ranks);
  std::vector<std::string> command{"env", "PMIX_MCA_ptl_tcp_if_include=lo",
                                   "HWLOC_COMPONENTS=-gl,-opencl"};
  command.insert(command.end(), {"mpirun", "--allow-run-as-root", "--bind-to", "none"});
  command.insert(command.end(), {"--host", "localhost:" + count, "-n", count});
  const auto set = [&](const char* name, const char* value) {
    command.insert(command.end(), {"--mca", name, value});
  };
  set("pml", "ob1");
  set("btl", transport == Transport::Tcp ? "self,tcp" : "self,vader");
  set("btl_tcp_if_include", "lo");
  set("oob_tcp_if_include", "lo");
  set("if_include", "lo");
  set("plm", "isolated");
  set("mpi_yield_when_idle", ranks > bench::allowed_cores().size() ? "1" : "0");
  command.push_back(program);
  command.insert(command.end(), words.begin(), words.end());

  std::vector<char*> pointers(command.size() + 1);
  std::ranges::transform(command, pointers.begin(), [](std::string& word) { return word.data(); });
  ::execvp(pointers.front(), pointers.data());
  base::throw_errno("run Open MPI's mpirun");
}

}  // namespace rfaas::task_bench
