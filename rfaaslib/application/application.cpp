#include "rfaaslib/application/application.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"

namespace rfaas::detail {
namespace {

namespace fs = std::filesystem;

/// A user rebuilds small dependencies of their own, so those are copied at once even if the node
/// has them. The others are only held open.
constexpr std::uint64_t most_copied_ahead = std::uint64_t{64} << 20;

void check_environment(const LeaseOptions& options) {
  const auto refuse = [](const std::string& problem) {
    throw Error(ErrorCode::InvalidArgument, problem);
  };
  std::size_t size = 0;
  const auto count = [&](const std::string& text, std::string_view what) {
    if (text.find('\0') != std::string::npos) refuse(fmt::format("{} has a zero byte in it", what));
    size += text.size() + 8;
  };
  for (const auto& [name, value] : options.environment) {
    if (name.empty() || name.find('=') != std::string::npos) {
      refuse(fmt::format("\"{}\" cannot be a variable's name",
                         base::printable(name.substr(0, name.find('=') + 1))));
    }
    count(name + value, "the variable " + base::printable(name));
  }
  for (const std::string& word : options.wrapper) count(word, "the wrapper");
  count(options.working_folder, "the working folder");
  if (size > wire::max_environment_size) {
    refuse(fmt::format("a lease's variables and wrapper may have at most {}, and these have {}",
                       base::format_size(wire::max_environment_size), base::format_size(size)));
  }
}

fs::path common_folder(const fs::path& left, const fs::path& right) {
  fs::path common;
  const auto end = std::ranges::mismatch(left, right).in1;
  for (auto part = left.begin(); part != end; ++part) common /= *part;
  return common;
}

fs::path folder_of(const fs::path& file) { return file.lexically_normal().parent_path(); }

/// A library at this place under the folder of libraries, after the folders that lead there.
std::vector<ShippedFile> with_folders(const fs::path& place, std::shared_ptr<SourceFile> source) {
  std::vector<ShippedFile> files;
  fs::path path = wire::libraries_folder;
  for (const fs::path& part : place) files.push_back({{path /= part, wire::FileKind::Folder}});
  files.back() = {{path, wire::FileKind::Program, source->size(), source->digest()}, source};
  return files;
}

}  // namespace

Application::Application(const LeaseOptions& options, SourceFiles& sources, bool traced)
    : name_(base::printable(options.library.native())) {
  if (options.library.empty()) throw Error(ErrorCode::InvalidArgument, "a lease needs a library");
  check_environment(options);
  try {
    read_library(fs::absolute(options.library), sources);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(ErrorCode::LibraryNotFound,
                fmt::format("cannot read the library {}: {}", name_, error.what()));
  }
  std::ranges::move(read_data_files(options.files, sources), std::back_inserter(files_));
  description_.has_data = !options.files.empty();
  description_.environment = options.environment;
  if (!options.working_folder.empty()) {
    description_.working_folder = fs::absolute(options.working_folder);
  }
  description_.wrapper = options.wrapper;
  description_.traced = traced;
}

void Application::read_library(const fs::path& path, SourceFiles& sources) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) throw std::runtime_error(base::errno_text(errno));
  if (!S_ISREG(status.st_mode)) throw std::runtime_error("it is not a regular file");
  const auto unloadable = [&](const std::string& reason) {
    return Error(ErrorCode::LibraryNotLoadable, fmt::format("cannot load {}: {}", name_, reason));
  };
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size == 0) throw unloadable("it is not a shared library: the file is empty");
  if (size > wire::max_library_size) {
    throw unloadable(fmt::format("it has {}, and the limit is {}", base::format_size(size),
                                 base::format_size(wire::max_library_size)));
  }
  const std::shared_ptr<SourceFile> library = sources.open(path, status);
  digest_ = library->digest();
  if (const auto info = library->describe(false)) {
    dependencies_ = find_dependencies(path, *info, sources);
  }

  root_ = folder_of(path);
  std::uint64_t copied = 0;
  for (const FoundDependency& dependency : dependencies_) {
    description_.dependencies.push_back(dependency.description);
    if (dependency.is_systems) continue;
    root_ = common_folder(root_, folder_of(dependency.description.client_path));
    if (copied + dependency.source->size() > most_copied_ahead) continue;
    copied += dependency.source->bytes().size();
  }
  files_ = with_folders(path.lexically_normal().lexically_relative(root_), library);
  description_.library = files_.back().entry.path;
}

std::vector<ShippedFile> Application::dependency_files(std::size_t place) const {
  const FoundDependency& dependency = dependencies_.at(place);
  const fs::path path = fs::path(dependency.description.client_path).lexically_normal();
  const bool is_under_root = common_folder(root_, path) == root_;
  try {
    return with_folders(
        is_under_root ? path.lexically_relative(root_) : ".system" / path.filename(),
        dependency.source);
  } catch (const std::runtime_error& error) {
    throw Error(ErrorCode::LibraryNotFound,
                fmt::format("cannot read {}, which {} needs: {}", base::printable(path.native()),
                            name_, error.what()));
  }
}

std::shared_ptr<const Application> ApplicationReader::read(const LeaseOptions& options,
                                                           bool traced) {
  base::Lock lock(mutex_);
  const std::shared_ptr<const SourceFiles> earlier = last_;
  lock.unlock();
  const auto sources = std::make_shared<SourceFiles>(earlier.get());
  auto application = std::make_shared<const Application>(options, *sources, traced);
  lock.lock();
  last_ = sources;
  return application;
}

}  // namespace rfaas::detail
