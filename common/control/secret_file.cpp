#include "common/control/secret_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

constexpr off_t max_file_size = off_t{4} << 20;

Error unusable(const std::filesystem::path& file, std::string_view action, std::string_view why) {
  return {ErrorCode::InvalidSettings,
          fmt::format("cannot {} {}: {}", action, base::printable(file.string()), why)};
}

/// Returns 0 or an errno value.
int write_new_file(const std::filesystem::path& file, std::string_view text) {
  const base::Descriptor out(
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!out) return errno;
  while (!text.empty()) {
    const ssize_t written = ::write(out.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return ::fsync(out.get()) == 0 ? 0 : errno;
}

}  // namespace

Lines split_lines(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  Lines lines;
  std::istringstream all{std::string(text)};
  for (std::string line; std::getline(all, line);) {
    std::istringstream rest(line);
    std::vector<std::string> words;
    for (std::string word; rest >> word && !word.starts_with('#');) words.push_back(word);
    if (!words.empty()) lines.push_back(std::move(words));
  }
  return lines;
}

std::optional<std::string> read_secret_file(const std::filesystem::path& file) {
  const base::Descriptor in(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!in && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (!in || ::fstat(in.get(), &status) != 0) {
    throw unusable(file, "read", base::errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) throw unusable(file, "read", "it is not a file");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw unusable(file, "trust",
                   fmt::format("its mode is {:04o}, which lets other users at it (run chmod 600 "
                               "on it)",
                               status.st_mode & ALLPERMS));
  }
  if (status.st_size > max_file_size) {
    throw unusable(file, "read", "it is larger than " + base::format_size(max_file_size));
  }
  std::string text(static_cast<std::size_t>(status.st_size), '\0');
  const ssize_t size = ::read(in.get(), text.data(), text.size());
  if (size < 0) throw unusable(file, "read", base::errno_text(errno));
  text.resize(static_cast<std::size_t>(size));
  return text;
}

bool write_secret_file(const std::filesystem::path& file, std::string_view text, IfPresent rule) {
  std::error_code ignored;  // Creating the file reports whatever went wrong here.
  if (std::filesystem::create_directories(file.parent_path(), ignored)) {
    std::filesystem::permissions(file.parent_path(), std::filesystem::perms::owner_all, ignored);
  }
  const std::string draft = file.string() + "." + to_hex(random_id());
  int code = write_new_file(draft, text);
  if (code == 0) {
    const auto publish = rule == IfPresent::Keep ? ::link : ::rename;
    if (publish(draft.c_str(), file.c_str()) != 0) code = errno;
  }
  ::unlink(draft.c_str());
  if (code != 0 && code != EEXIST) throw unusable(file, "write", base::errno_text(code));
  return code == 0;
}

}  // namespace rfaas::control
