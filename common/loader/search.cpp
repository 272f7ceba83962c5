#include "common/loader/search.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/os/descriptor.hpp"

namespace rfaas::loader {
namespace {

/// A search path may lead to a named pipe, or to a file server that is down.
constexpr std::chrono::seconds listing_timeout{20};

std::string loader_program() {
  Dl_info info{};
  ::dladdr(reinterpret_cast<void*>(_r_debug.r_brk), &info);  // NOLINT(performance-no-int-to-ptr)
  return info.dli_fname != nullptr ? info.dli_fname : "";
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

Locations locate_dependencies(const std::string& library, std::string_view library_path) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) base::throw_errno("create a pipe");
  const base::Descriptor output(ends[0]);
  base::Descriptor their_output(ends[1]);

  std::array<std::string, 4> words{loader_program(), library, "LD_TRACE_LOADED_OBJECTS=1",
                                   "LD_LIBRARY_PATH=" + std::string(library_path)};
  const std::array<char*, 3> arguments{words[0].data(), words[1].data(), nullptr};
  const std::array<char*, 3> environment{words[2].data(), words[3].data(), nullptr};
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, their_output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  errno =
      ::posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  const int failure = errno;
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure == ENOEXEC || failure == ENOENT) return {};  // As under an emulator.
  if (failure != 0) base::throw_errno("run " + words[0] + " to find a library's dependencies");
  their_output = {};

  std::string listing;
  for (const auto deadline = base::after(listing_timeout);;) {
    if (!base::wait_for(output.get(), POLLIN, deadline)) {
      ::kill(child, SIGKILL);
      break;
    }
    std::array<char, 4096> buffer{};
    const ssize_t size = ::read(output.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    listing.append(buffer.data(), static_cast<std::size_t>(size));
  }
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return parse_listing(listing);
}

// A line is "\tNAME => PATH (0xADDRESS)", or "\tPATH (0xADDRESS)" if the two are the same.
Locations parse_listing(std::string_view listing) {
  constexpr std::string_view arrow = " => ";
  constexpr std::string_view absent = "not found";
  Locations found;
  while (!listing.empty()) {
    std::string_view line = listing.substr(0, listing.find('\n'));
    listing.remove_prefix(std::min(line.size() + 1, listing.size()));
    const std::size_t address = line.ends_with(absent) ? line.size() : line.rfind(" (0x");
    if (!line.starts_with('\t') || address == std::string_view::npos) continue;
    line = line.substr(1, address - 1);
    const std::size_t split = line.find(arrow);
    const std::string_view name = line.substr(0, split);
    const std::string_view path = name == line ? line : line.substr(split + arrow.size());
    if (!name.empty()) found.emplace(name, path == absent ? "" : path);
  }
  return found;
}

Locations loaded_libraries() {
  Locations found;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* all) {
        const std::string_view path = object->dlpi_name;
        if (path.starts_with('/')) static_cast<Locations*>(all)->emplace(file_name(path), path);
        return 0;
      },
      &found);
  return found;
}

bool belongs_to_machine(std::string_view name) {
  static constexpr std::array starts{
      // glibc and the loader.
      "ld-linux", "ld64.so", "linux-vdso", "libc.so", "libm.so", "libmvec.so", "libdl.so",
      "libpthread.so", "librt.so", "libutil.so", "libresolv.so", "libanl.so", "libnsl.so.1",
      "libnss_", "libBrokenLocale.so", "libthread_db.so", "libc_malloc_debug.so",
      // Network cards.
      "libibverbs.so", "librdmacm.so", "libibumad.so", "libmlx4.so", "libmlx5.so", "libefa.so",
      "libfabric.so", "libcxi.so", "libpsm2.so", "libpsm_infinipath.so", "libxpmem.so",
      "libgdrapi.so",
      // Graphics cards.
      "libcuda.so", "libnvidia-", "libnvcuvid.so", "libhsa-runtime64.so", "libhsakmt.so", "libdrm",
      "libze_"};
  return std::ranges::any_of(starts,
                             [&](const char* start) { return file_name(name).starts_with(start); });
}

}  // namespace rfaas::loader
