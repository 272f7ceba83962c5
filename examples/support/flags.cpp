#include "support/flags.hpp"

#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace example {
namespace {

std::vector<Flag> all_flags(const Usage& usage) {
  std::vector<Flag> flags = usage.flags;
  flags.insert(flags.end(),
               {{"executors-database", "FILE", "Lease from these nodes, and not from this machine"},
                {"resource-manager", "HOST:PORT", "Lease from this cluster"},
                {"key-file", "FILE", "The cluster's key, if it is not in the usual place"},
                {"transport", "NAME", "Such as shm, tcp or verbs", "auto"},
                {"json", nullptr, "Print the report as one JSON object"},
                {"help", nullptr, "Show this text"},
                {"version", nullptr, "Show the version"}});
  return flags;
}

void print_help(const Usage& usage) {
  std::cout << usage.summary << "\n\nUsage: " << program_invocation_short_name << " [OPTION...]";
  if (usage.files != nullptr) std::cout << ' ' << usage.files << "...";
  std::cout << "\n\n";
  for (const Flag& flag : all_flags(usage)) {
    const std::string form = flag.name + (flag.value ? " " + std::string(flag.value) : "");
    std::cout << "  --" << std::left << std::setw(28) << form << flag.help
              << (flag.preset.empty() ? "" : " (default: " + flag.preset + ")") << '\n';
  }
}

}  // namespace

Flags::Flags(int argc, char** argv, const Usage& usage) {
  std::vector<option> options;
  for (const Flag& flag : all_flags(usage)) {
    options.push_back({flag.name, flag.value ? required_argument : no_argument, nullptr, 0});
    if (!flag.preset.empty()) values_[flag.name] = flag.preset;
  }
  options.push_back({});

  for (int at = 0, found = 0; (found = getopt_long(argc, argv, ":", options.data(), &at)) != -1;) {
    const std::string word =
        optopt > 0 ? std::string{'-', static_cast<char>(optopt)} : argv[optind - 1];
    if (found == ':') throw UsageError(word + " needs a value");
    if (found == '?') throw UsageError("unknown option " + word);
    values_[options[static_cast<std::size_t>(at)].name] = optarg != nullptr ? optarg : "";
  }
  files_.assign(argv + optind, argv + argc);

  if (has("help") || has("version")) return;
  if (usage.files == nullptr && !files_.empty()) {
    throw UsageError("unexpected argument " + files_[0].string());
  }
  if (usage.files != nullptr && files_.empty()) {
    throw UsageError("name at least one " + std::string(usage.files));
  }
  if (has("executors-database") && has("resource-manager")) {
    throw UsageError("give --executors-database or --resource-manager, not both");
  }
}

const std::string& Flags::text(const std::string& name) const {
  if (!has(name) || values_.at(name).empty()) throw UsageError("--" + name + " needs a value");
  return values_.at(name);
}

std::size_t Flags::number(const std::string& name, std::size_t least, std::size_t most) const {
  const std::string& digits = text(name);
  const char* end = digits.data() + digits.size();
  std::size_t value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    throw UsageError("--" + name + " takes a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most) + ", not '" + digits + "'");
  }
  return value;
}

std::array<float, 3> Flags::triple(const std::string& name, float least, float most) const {
  std::istringstream in(text(name));
  std::array<float, 3> values{};
  std::array<char, 2> commas{};
  in >> values[0] >> commas[0] >> values[1] >> commas[1] >> values[2];
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (in.fail() || !in.eof() || commas != std::array{',', ','} || lowest < least ||
      highest > most) {
    std::ostringstream complaint;
    complaint << "--" << name << " takes three numbers from " << least << " to " << most
              << " with commas between, not '" << text(name) << "'";
    throw UsageError(complaint.str());
  }
  return values;
}

unsigned Flags::cores(unsigned least) const {
  return static_cast<unsigned>(number("cores", least, 4096));
}

rfaas::Transport Flags::transport() const {
  try {
    return rfaas::parse_transport(text("transport"));
  } catch (const rfaas::Error& error) {
    throw UsageError(std::string("--transport: ") + error.what());
  }
}

rfaas::Client Flags::client() const {
  const rfaas::ClientOptions options{.key_file = has("key-file") ? text("key-file") : ""};
  if (has("resource-manager")) return rfaas::Client::connect(text("resource-manager"), options);
  if (has("executors-database")) {
    return rfaas::Client::from_database(text("executors-database"), options);
  }
  return rfaas::Client::from_environment(options);
}

std::string cores_here(int least) {
  cpu_set_t allowed{};
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::to_string(known ? std::max(CPU_COUNT(&allowed), least) : least);
}

std::filesystem::path library() {
  std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  return program.replace_filename("lib" + program.filename().string() + ".so");
}

int run(int argc, char** argv, const Usage& usage, int (*body)(const Flags&)) {
  const std::string name = program_invocation_short_name;
  try {
    const Flags flags(argc, argv, usage);
    int status = 0;
    if (flags.has("help")) {
      print_help(usage);
    } else if (flags.has("version")) {
      std::cout << name << ' ' << RFAAS_VERSION << '\n';
    } else {
      status = body(flags);
    }
    if (!std::cout.flush()) throw std::runtime_error("cannot write to stdout");
    return status;
  } catch (const UsageError& error) {
    std::cerr << name + ": " + error.what() + " (see --help)\n";
    return 2;
  } catch (const std::exception& error) {
    const bool bare = typeid(error) == typeid(std::bad_alloc);
    std::cerr << name + ": " + (bare ? "out of memory" : error.what()) + '\n';
    return 1;
  }
}

}  // namespace example
