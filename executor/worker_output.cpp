#include "executor/worker_output.hpp"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>
#include <optional>

#include "base/os/mapping.hpp"
#include "common/loader/elf.hpp"
#include "common/wire/executor_messages.hpp"

namespace rfaas::executor {
namespace {

/// Stdout or stderr.
struct StandardStream {
  int descriptor;
  FILE** variable;
  ino_t pipe = 0;  ///< What the descriptor was at first.
  FILE* original = nullptr;
  FILE* labelled = nullptr;
};

// The C library's functions have no other way to find these.
std::array<StandardStream, 2> streams{{{STDOUT_FILENO, &stdout}, {STDERR_FILENO, &stderr}}};
int output_socket = -1;
thread_local std::optional<std::uint32_t> printing_worker;

/// The C library's or a sanitizer's. They are null while libraries run their constructors.
const auto next_write = reinterpret_cast<decltype(&::write)>(::dlsym(RTLD_NEXT, "write"));
const auto next_writev = reinterpret_cast<decltype(&::writev)>(::dlsym(RTLD_NEXT, "writev"));

ino_t inode_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

/// Whether the descriptor still leads to the manager, and is written by a worker.
bool is_labelled(int descriptor) {
  if ((descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO) || !printing_worker)
    return false;
  return inode_of(descriptor) == streams[descriptor == STDOUT_FILENO ? 0 : 1].pipe;
}

ssize_t send_labelled(int descriptor, const void* text, std::size_t size) {
  wire::WorkerOutput head{printing_worker.value_or(0), static_cast<std::uint32_t>(descriptor)};
  for (std::size_t done = 0; done < size;) {
    std::array<iovec, 2> parts{{{&head, sizeof head},
                                {static_cast<char*>(const_cast<void*>(text)) + done,
                                 std::min(size - done, wire::WorkerOutput::max_text)}}};
    msghdr packet{};
    packet.msg_iov = parts.data();
    packet.msg_iovlen = parts.size();
    if (::sendmsg(output_socket, &packet, MSG_NOSIGNAL) >= 0) {
      done += parts[1].iov_len;
    } else if (errno != EINTR) {
      return -1;
    }
  }
  return static_cast<ssize_t>(size);
}

/// The C library's streams call its own `write`, so they are replaced by ones that call ours.
void replace_streams() {
  const cookie_io_functions_t functions{
      nullptr,
      [](void* stream, const char* text, std::size_t size) {
        return std::max<ssize_t>(
            ::write(static_cast<StandardStream*>(stream)->descriptor, text, size), 0);
      },
      nullptr, nullptr};
  for (StandardStream& stream : streams) {
    stream.labelled = ::fopencookie(&stream, "w", functions);
    if (stream.labelled == nullptr) base::throw_errno("open a stream");
    static_cast<void>(std::setvbuf(stream.labelled, nullptr, _IONBF, 0));
    stream.labelled->_fileno = stream.descriptor;
    stream.original = std::exchange(*stream.variable, stream.labelled);
  }
  static auto& out = *new __gnu_cxx::stdio_sync_filebuf<char>(stdout);
  static auto& errors = *new __gnu_cxx::stdio_sync_filebuf<char>(stderr);
  std::cout.rdbuf(&out);
  std::cerr.rdbuf(&errors);
  std::clog.rdbuf(&errors);
}

/// A replaced stream takes no wide characters.
bool prints_wide(const std::string& library) {
  const loader::Symbols symbols = loader::symbols_of(base::FileView(library).bytes());
  return std::ranges::any_of(symbols.imports, [](const std::string& name) {
    return (name.find("wprintf") != std::string::npos && name.find("sw") == std::string::npos) ||
           name.starts_with("fputw") || name.starts_with("putwc");
  });
}

/// A replaced stream cannot be reopened, and closing it would free it. So the original takes its
/// place again.
FILE* put_back(FILE* file) {
  for (const StandardStream& stream : streams) {
    if (file != nullptr && file == stream.labelled) return *stream.variable = stream.original;
  }
  return file;
}

/// The C library's function, or a sanitizer's.
template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

FILE* reopen(const char* function, const char* path, const char* mode, FILE* file) {
  return next<FILE*(const char*, const char*, FILE*)>(function)(path, mode, put_back(file));
}

}  // namespace

void label_output(base::Descriptor socket, std::span<const std::string> libraries) {
  output_socket = socket.release();
  for (StandardStream& stream : streams) stream.pipe = inode_of(stream.descriptor);
  if (std::ranges::none_of(libraries, prints_wide)) replace_streams();
}

void print_as_worker(std::uint32_t worker) {
  if (output_socket >= 0) printing_worker = worker;
}

}  // namespace rfaas::executor

// These replace the C library's, for the functions and for runtimes such as Fortran's.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

[[gnu::visibility("default")]] ssize_t write(int descriptor, const void* bytes, std::size_t size) {
  using namespace rfaas::executor;
  if (is_labelled(descriptor)) return send_labelled(descriptor, bytes, size);
  return next_write != nullptr ? next_write(descriptor, bytes, size)
                               : ::syscall(SYS_write, descriptor, bytes, size);
}

[[gnu::visibility("default")]] ssize_t writev(int descriptor, const iovec* parts, int count) {
  using namespace rfaas::executor;
  if (!is_labelled(descriptor)) {
    return next_writev != nullptr ? next_writev(descriptor, parts, count)
                                  : ::syscall(SYS_writev, descriptor, parts, count);
  }
  ssize_t total = 0;
  for (int i = 0; i < count; ++i) {
    if (send_labelled(descriptor, parts[i].iov_base, parts[i].iov_len) < 0) return -1;
    total += static_cast<ssize_t>(parts[i].iov_len);
  }
  return total;
}

[[gnu::visibility("default")]] int fclose(FILE* file) {
  using namespace rfaas::executor;
  return next<int(FILE*)>("fclose")(put_back(file));
}

[[gnu::visibility("default")]] FILE* freopen(const char* path, const char* mode, FILE* file) {
  return rfaas::executor::reopen("freopen", path, mode, file);
}

[[gnu::visibility("default")]] FILE* freopen64(const char* path, const char* mode, FILE* file) {
  return rfaas::executor::reopen("freopen64", path, mode, file);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
