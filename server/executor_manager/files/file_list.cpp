#include "server/executor_manager/files/file_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "base/text.hpp"

namespace rfaas::node {
namespace {

using wire::FileEntry;
using wire::FileKind;

[[noreturn]] void refuse(const std::string& problem) {
  throw Error(ErrorCode::InvalidArgument, problem);
}

[[noreturn]] void refuse(const FileEntry& file, std::string_view problem) {
  refuse(fmt::format("the file \"{}\" {}",
                     base::printable(file.path.substr(0, wire::max_path_size)), problem));
}

void check_name(const FileEntry& file) {
  const std::string_view path = file.path;
  if (path.starts_with('/')) refuse(file, "has an absolute name");
  if (path.size() > wire::max_path_size ||
      std::cmp_greater(std::ranges::count(path, '/'), wire::max_path_depth)) {
    refuse(file, fmt::format("has a name of more than {} bytes or {} parts", wire::max_path_size,
                             wire::max_path_depth));
  }
  for (std::size_t start = 0; start <= path.size();) {
    const std::string_view part = path.substr(start, path.find('/', start) - start);
    if (part == "..") refuse(file, "has \"..\" in its name");
    if (part.empty() || part == "." || part.size() > NAME_MAX ||
        part.find('\0') != std::string_view::npos) {
      refuse(file, "has a name that no file can have");
    }
    start += part.size() + 1;
  }
}

bool same(const FileEntry& left, const FileEntry& right) {
  return left.kind == right.kind && left.size == right.size && left.digest == right.digest;
}

}  // namespace

void FileList::check(std::span<const FileEntry> files) const {
  if (files.size() > wire::files_per_message) {
    refuse(fmt::format("a message lists at most {} files", wire::files_per_message));
  }
  std::map<std::string_view, const FileEntry*> added;
  const auto find = [&](std::string_view path) -> const FileEntry* {
    if (const auto known = entries_.find(path); known != entries_.end()) return &known->second;
    const auto recent = added.find(path);
    return recent != added.end() ? recent->second : nullptr;
  };
  std::uint64_t bytes = bytes_;
  for (const FileEntry& file : files) {
    check_name(file);
    if (file.kind > FileKind::Program || (file.kind == FileKind::Folder && file.size != 0)) {
      refuse(file, "is neither a regular file nor a folder");
    }
    const std::string_view folder = std::string_view(file.path).substr(0, file.path.rfind('/'));
    const FileEntry* parent = find(folder);
    if (folder.size() == file.path.size() ||
        (folder != wire::libraries_folder && folder != wire::data_folder &&
         (parent == nullptr || parent->kind != FileKind::Folder))) {
      refuse(file, "is in no folder that has been listed");
    }
    if (const FileEntry* before = find(file.path)) {
      if (!same(*before, file)) refuse(file, "has the name of another");
      continue;
    }
    if (!base::fits(bytes, file.size, wire::max_application_size)) {
      refuse("a lease's files may have at most " + base::format_size(wire::max_application_size));
    }
    bytes += file.size;
    added.emplace(file.path, &file);
  }
  if (entries_.size() + added.size() > wire::max_files) {
    refuse(fmt::format("a lease may have at most {} files and folders", wire::max_files));
  }
}

void FileList::add(std::span<const FileEntry> files) {
  for (const FileEntry& file : files) {
    if (entries_.try_emplace(file.path, file).second) bytes_ += file.size;
  }
}

}  // namespace rfaas::node
