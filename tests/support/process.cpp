#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <stdexcept>

#include "base/os/descriptor.hpp"

namespace rfaas::test {
namespace {

Words environment_with(const Words& settings, const TemporaryFolder& home) {
  std::map<std::string, std::string> by_name;
  const auto set = [&](const std::string& setting) {
    by_name[setting.substr(0, setting.find('='))] = setting;
  };
  for (char** setting = environ; *setting != nullptr; ++setting) set(*setting);
  for (const char* name : {"HOME=", "XDG_CONFIG_HOME=", "XDG_STATE_HOME="})
    set(name + home.path().string());
  by_name.erase("RFAAS_KEY_FILE");
  by_name.erase("RFAAS_RESOURCE_MANAGER");
  for (const std::string& setting : settings) set(setting);
  Words all;
  for (const auto& entry : by_name) all.push_back(entry.second);
  return all;
}

std::vector<char*> pointers_to(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(const Words& command, const ProcessOptions& options) : name_(command.at(0)) {
  const auto open = [](const std::string& file) {
    return base::own(::open(file.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                     "open " + file);
  };
  const std::array streams{open(folder_.write("stdin", options.input)), open(folder_ / "stdout"),
                           open(folder_ / "stderr")};
  const Words environment = environment_with(options.environment, folder_);
  Words words = options.launcher;
  words.insert(words.end(), command.begin(), command.end());
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> variables = pointers_to(environment);

  id_ = ::fork();
  if (id_ < 0) base::throw_errno("fork");
  if (id_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int number = 0; const base::Descriptor& stream : streams) ::dup2(stream.get(), number++);
  ::execvpe(arguments[0], arguments.data(), variables.data());
  ::_exit(127);
}

Process::~Process() {
  if (status_) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) {
  if (running()) ::kill(id_, number);
}

bool Process::running() {
  int status = 0;
  if (!status_ && ::waitpid(id_, &status, WNOHANG) == id_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

int Process::wait(std::chrono::seconds limit) {
  if (!eventually([this] { return !running(); }, limit)) {
    throw std::runtime_error(name_ + " did not end. Its stderr:\n" + errors());
  }
  return status_.value_or(-1);
}

std::string Process::wait_for_line(std::string_view start) {
  std::optional<std::string> rest;
  const auto has_answer = [&] {
    const bool ended = !running();
    const std::string text = "\n" + output();
    const std::size_t found = text.find("\n" + std::string(start));
    const std::size_t from = found + 1 + start.size();
    const std::size_t end = found == std::string::npos ? found : text.find('\n', from);
    if (end != std::string::npos) rest = text.substr(from, end - from);
    return rest || ended;
  };
  if (eventually(has_answer) && rest) return *rest;
  throw std::runtime_error(name_ + " never printed \"" + std::string(start) + "\". Its stderr:\n" +
                           errors());
}

Finished run(const Words& command, const ProcessOptions& options, std::chrono::seconds limit) {
  Process process(command, options);
  const int status = process.wait(limit);
  return {status, process.output(), process.errors()};
}

}  // namespace rfaas::test
