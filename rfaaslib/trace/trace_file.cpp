#include "rfaaslib/trace/trace_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "base/text.hpp"

namespace rfaas::detail {
namespace {

constexpr std::string_view opening =
    R"({"displayTimeUnit":"ns","traceEvents":[{"ph":"M","name":"rfaas","pid":0,"args":{}})";
constexpr std::string_view closing = "\n]}\n";
constexpr off_t largest_trace = off_t{1} << 30;

}  // namespace

TraceFile& TraceFile::at(std::string path) {
  struct Files {
    base::Mutex mutex;
    std::map<std::string, std::pair<pid_t, std::unique_ptr<TraceFile>>> open
        RFAAS_GUARDED_BY(mutex);
  };
  static Files& files = *new Files;  // A lease may end while the program exits.
  const std::string process = std::to_string(::getpid());
  if (const std::size_t mark = path.find("%p"); mark != std::string::npos) {
    path.replace(mark, 2, process);
  }
  const base::Lock lock(files.mutex);
  // A forked child must not write into its parent's.
  if (files.open.contains(path) && files.open[path].first != ::getpid()) path += "." + process;
  auto& [owner, file] = files.open[path];
  owner = ::getpid();
  if (!file) file = std::make_unique<TraceFile>(path);
  return *file;
}

TraceFile::TraceFile(const std::string& path)
    : path_(base::printable(path)),
      file_(base::own(
          ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666),
          "write " + path_ + ", which RFAAS_TRACE names")) {
  append(std::string(opening));
}

void TraceFile::append(std::string events) {
  const base::Lock lock(mutex_);
  if (size_ > largest_trace) {
    throw std::runtime_error(path_ + " has reached " + base::format_size(largest_trace));
  }
  const auto write_here = [this](std::string_view text) RFAAS_REQUIRES(mutex_) {
    if (::lseek(file_.get(), size_, SEEK_SET) < 0) base::throw_errno("seek in " + path_);
    base::write_all(file_.get(), std::as_bytes(std::span(text)), "write " + path_);
  };
  const off_t added = std::ssize(events);
  try {
    write_here(events += closing);
    size_ += added;
  } catch (const std::system_error&) {
    // On a full disk, what was there stays readable.
    if (::ftruncate(file_.get(), size_) == 0) write_here(closing);
    throw;
  }
}

}  // namespace rfaas::detail
