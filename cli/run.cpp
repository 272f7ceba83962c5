#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <boost/tokenizer.hpp>

#include "base/os/files.hpp"
#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "cli/client_flags.hpp"
#include "cli/subcommands.hpp"
#include "common/program/log.hpp"
#include "common/settings/executors_database.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rfaas::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kibibyte = 1024;
constexpr std::size_t mebibyte = 1024 * kibibyte;

program::Arguments parse_run(program::Words words) {
  program::CommandLine command_line("rfaas run", "Calls a function once, from stdin to stdout.");
  command_line.positional("LIBRARY", "The shared library that holds the function")
      .positional("FUNCTION", "The function's name")
      .option("input", "FILE", "Read the input from here (default: -, which is stdin)")
      .option("output", "FILE", "Write the result here, whole or not at all (default: -, stdout)")
      .option("max-output", "SIZE",
              "Room for the result (default: 256MiB or twice the input; on verbs, no more than "
              "can be pinned)")
      .option("timeout", "SECONDS", "Stop the function after this long (default: never)")
      .option("memory", "MIB", "Memory to lease (default: its cores' share)")
      .option("lease-name", "NAME", "What rfaas status and rfaas usage call the lease")
      .option("file", "PATH", "A file or folder that travels with the library; repeatable")
      .option("env", "NAME[=VALUE]", "A variable for the function, by default yours; repeatable")
      .option("working-folder", "PATH", "A folder that the node can see, to work in")
      .option("cores-per-worker", "N", "Cores for a threaded function (default: 1)")
      .option("wrapper", "COMMAND", "Run the executor under this, such as valgrind");
  return add_client_flags(command_line).parse(words);
}

/// A name with no value takes the caller's, and is left out if the caller has none.
std::map<std::string, std::string> read_variables(const program::Arguments& arguments) {
  std::map<std::string, std::string> variables;
  for (const std::string& word : arguments.all("env")) {
    const std::size_t equals = word.find('=');
    if (word.empty() || equals == 0) throw program::UsageError("--env needs a variable's name");
    if (equals != std::string::npos) {
      variables[word.substr(0, equals)] = word.substr(equals + 1);
    } else if (const char* value = std::getenv(word.c_str())) {
      variables[word] = value;
    } else {
      log::warning("--env {}: it is not set here, so it is left out", base::printable(word));
    }
  }
  return variables;
}

/// Its words. Quotes keep spaces in a word, and nothing is expanded.
std::vector<std::string> read_wrapper(const program::Arguments& arguments) {
  std::vector<std::string> words;
  try {
    const std::string command = arguments.text("wrapper").value_or("");
    const boost::escaped_list_separator<char> rules("\\", " \t", "\"'");
    for (const std::string& word :
         boost::tokenizer<boost::escaped_list_separator<char>>(command, rules)) {
      if (!word.empty()) words.push_back(word);
    }
  } catch (const boost::escaped_list_error& error) {
    throw program::UsageError(std::string("--wrapper: ") + error.what());
  }
  return words;
}

/// Empty for stdin or stdout.
std::filesystem::path file_or_stream(const program::Arguments& arguments, std::string_view name) {
  const std::filesystem::path file = file_flag(arguments, name);
  return file == "-" ? "" : file;
}

std::string read_input(const std::filesystem::path& file) {
  if (file.empty()) {
    if (::isatty(STDIN_FILENO) != 0) log::info("type the input, and end it with Ctrl-D");
    return base::read_all(STDIN_FILENO, "read stdin");
  }
  const std::string action = "read " + file.string();
  const auto opened = base::own(::open(file.c_str(), O_RDONLY | O_CLOEXEC), action);
  return base::read_all(opened.get(), action);
}

/// Room costs only addresses until it is written, except on a card, where all of it is pinned.
std::size_t default_room(std::size_t input_size, Transport transport) {
  const std::size_t generous = std::max(256 * mebibyte, 2 * input_size);
  rlimit pinnable{};
  const bool may_pin =
      rdmalib::find_backend(static_cast<rdmalib::TransportKind>(transport))->pins_memory;
  if (!may_pin || ::getrlimit(RLIMIT_MEMLOCK, &pinnable) != 0) return generous;
  // The other half is for the connection's rings and queues, and for the pool's rounding.
  const std::size_t half = pinnable.rlim_cur / 2;
  const std::size_t left = half - std::min(half, input_size);
  return std::clamp(left, std::max(input_size, 64 * kibibyte), generous);
}

}  // namespace

int run(program::Words words) {
  const program::Arguments arguments = parse_run(words);
  const ClientFlags flags = read_client_flags(arguments);
  const auto output = file_or_stream(arguments, "output");
  const auto max_output = arguments.size("max-output", 0, std::uint64_t{1} << 46);
  const CallOptions call{.timeout = arguments.seconds("timeout", 1ms)};
  const unsigned cores = arguments.integer<unsigned>("cores-per-worker", 1).value_or(1);
  const std::vector<std::string> files = arguments.all("file");
  const LeaseOptions wanted{
      .library = *arguments.text("LIBRARY"),
      .cores = cores,
      .memory_mib =
          arguments.integer<std::uint64_t>("memory", 1, settings::max_memory_mib).value_or(0),
      .transport = flags.transport,
      .hot_timeout = 0ms,
      .name = arguments.text("lease-name").value_or(""),
      .files = {files.begin(), files.end()},
      .environment = read_variables(arguments),
      .working_folder = file_flag(arguments, "working-folder"),
      .cores_per_worker = cores,
      .wrapper = read_wrapper(arguments)};

  // No core is held while the input trickles in, or while the result trickles out.
  if (!output.empty()) check_writable(output);
  const std::string input = read_input(file_or_stream(arguments, "input"));
  base::Mapping room;
  std::size_t size = 0;
  try {
    const Lease lease = flags.connect().lease(wanted);
    const Function function = lease.function(*arguments.text("FUNCTION"));
    const std::size_t capacity = max_output.value_or(default_room(input.size(), lease.transport()));
    room = base::Mapping::anonymous(std::max<std::size_t>(capacity, 1));
    size = function.execute(input, room.bytes().first(capacity), call);
  } catch (const Error& error) {
    throw_with_advice(error);
  }

  const std::string_view result(reinterpret_cast<const char*>(room.data()), size);
  if (output.empty()) {
    program::print(result);
  } else {
    base::write_file_atomically(output, result);
  }
  return 0;
}

}  // namespace rfaas::cli
