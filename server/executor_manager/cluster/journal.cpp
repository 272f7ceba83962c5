#include "server/executor_manager/cluster/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/control/digest.hpp"
#include "common/control/ids.hpp"

namespace rfaas::cluster {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view first_line = "rfaas outbox 1\n";
constexpr std::size_t prefix_size = 8;

std::uint32_t checksum(base::Bytes bytes) {
  return base::load<std::uint32_t>(control::sha256(bytes).data());
}

}  // namespace

std::vector<wire::ShareRecord> Journal::parse(base::Bytes bytes) {
  std::vector<wire::ShareRecord> records;
  while (bytes.size() >= prefix_size) {
    const auto size = base::load<std::uint32_t>(bytes.data());
    if (size > bytes.size() - prefix_size) break;
    const base::Bytes record = bytes.subspan(prefix_size, size);
    if (checksum(record) != base::load<std::uint32_t>(bytes.data() + 4)) break;
    records.push_back(wire::decode<wire::ShareRecord>(record));
    bytes = bytes.subspan(prefix_size + size);
  }
  return records;
}

Journal::Journal(const fs::path& folder)
    : path_(folder / (control::to_hex(control::random_id()) + ".journal")) {
  fs::create_directories(folder);
  const std::string action = "create " + path_.string();
  file_ = base::own(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), action);
  // The first line comes after the lock, so nobody takes a new journal for an orphan.
  if (::flock(file_.get(), LOCK_EX) != 0) base::throw_errno(action);
  write(std::as_bytes(std::span(first_line)));
}

void Journal::append(const wire::ShareRecord& record) {
  const wire::Blob body = wire::encode(record);
  wire::Blob entry;
  wire::Writer{entry}(static_cast<std::uint32_t>(body.size()), checksum(body));
  entry.insert(entry.end(), body.begin(), body.end());
  write(entry);
  ++entries_;
}

void Journal::sync() {
  if (::fsync(file_.get()) != 0) base::throw_errno("write " + path_.string());
}

void Journal::discard() { ::unlink(path_.c_str()); }

void Journal::write(base::Bytes bytes) {
  base::write_all(file_.get(), bytes, "write " + path_.string());
}

void Journal::adopt_orphans(const fs::path& folder,
                            const std::function<void(std::span<const wire::ShareRecord>)>& take) {
  const auto header = std::as_bytes(std::span(first_line));
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    if (path.extension() != ".journal") continue;
    const base::Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
    struct stat status{};
    if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 || ::fstat(file.get(), &status) != 0) {
      continue;
    }
    const std::string content = base::read_all(file.get(), "read " + path.string(),
                                               static_cast<std::size_t>(status.st_size));
    const base::Bytes bytes = std::as_bytes(std::span(content));
    if (std::ranges::mismatch(header, bytes).in1 != header.end()) continue;
    take(parse(bytes.subspan(header.size())));
    ::unlink(path.c_str());
  }
}

}  // namespace rfaas::cluster
