#include "benchmarks/cluster/server_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include "base/os/descriptor.hpp"
#include "common/settings/source_text.hpp"

namespace rfaas::bench {

namespace fs = std::filesystem;

ServerProcess::ServerProcess() {
  std::string name = fs::temp_directory_path() / "rfaas-cluster-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) base::throw_errno("make " + name);
  folder_ = name;
  try {
    start();
  } catch (...) {
    stop();
    throw;
  }
}

double ServerProcess::resident_kib() const {
  double pages = 0;
  std::ifstream("/proc/" + std::to_string(id_) + "/statm") >> pages >> pages;
  return pages * static_cast<double>(::getpagesize()) / 1024;
}

void ServerProcess::start() {
  const fs::path program = fs::read_symlink("/proc/self/exe").replace_filename("resource_manager");
  const fs::path key = folder_ / "key";
  const fs::path usage = folder_ / "usage.db";
  const fs::path log = folder_ / "log";
  const auto errors =
      base::own(::open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "open a log");
  auto [ours, theirs] = base::socket_pair(SOCK_STREAM);
  id_ = ::fork();
  if (id_ < 0) base::throw_errno("start a resource manager");
  if (id_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(theirs.get(), STDOUT_FILENO);
    ::dup2(errors.get(), STDERR_FILENO);
    ::execl(program.c_str(), program.c_str(), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
            "--key-file", key.c_str(), "--usage-database", usage.c_str(), nullptr);
    ::_exit(1);
  }
  theirs = {};

  constexpr std::string_view greeting = "listening on ";
  std::array<char, 256> buffer{};
  base::wait_for(ours.get(), POLLIN, base::after(std::chrono::seconds(30)));
  const std::string_view said =
      ::read(ours.get(), buffer.data(), buffer.size() - 1) > 0 ? buffer.data() : "";
  if (!said.starts_with(greeting)) {
    throw std::runtime_error(program.string() + " did not start: " + settings::read_source(log));
  }
  address_ = settings::parse_address(said.substr(0, said.find('\n')).substr(greeting.size()));
  credential_ = control::read_key_file(key);
}

void ServerProcess::stop() {
  if (id_ > 0) {
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace rfaas::bench
