#include "support/report.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <thread>

namespace example {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

void print_value(const Figure& figure, bool json, std::ostream& out) {
  if (const auto* count = std::get_if<std::size_t>(&figure.value)) {
    out << *count;
  } else if (const auto* word = std::get_if<std::string_view>(&figure.value)) {
    out << (json ? "\"" : "") << *word << (json ? "\"" : "");
  } else if (const double real = std::get<double>(figure.value); std::isfinite(real)) {
    out << std::defaultfloat << std::setprecision(5) << real;
  } else {
    out << (json ? "null" : "none");
  }
}

}  // namespace

double milliseconds_of(const std::function<void()>& action) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  action();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Comparison compare(std::size_t repetitions, const std::function<void()>& local,
                   const std::function<void()>& offloaded) {
  const auto time = [](const std::function<void()>& action) {
    std::this_thread::sleep_for(3 * hot_timeout);
    return milliseconds_of(action);
  };
  const double first_local = time(local);
  const double first_offloaded = time(offloaded);
  std::vector<double> here;
  std::vector<double> there;
  while (here.size() < repetitions) {
    here.push_back(time(local));
    there.push_back(time(offloaded));
  }
  return {first_local, first_offloaded, median(here), median(there)};
}

void report(const Flags& flags, const std::vector<Figure>& figures, std::ostream& out) {
  const bool json = flags.has("json");
  for (const Figure& figure : figures) {
    if (json) {
      out << (&figure == figures.data() ? "{\"" : ", \"") << figure.name << "\": ";
    } else {
      out << std::left << std::setw(22) << figure.name;
    }
    print_value(figure, json, out);
    if (!json) out << '\n';
  }
  if (json) out << "}\n";
}

void report_against_openmp(const Flags& flags, std::vector<Figure> figures,
                           const Comparison& times) {
  figures.insert(figures.end(), {{"first_openmp_ms", times.first_local_ms},
                                 {"first_offloaded_ms", times.first_offloaded_ms},
                                 {"openmp_ms", times.local_ms},
                                 {"offloaded_ms", times.offloaded_ms},
                                 {"speed_against_openmp", times.local_ms / times.offloaded_ms}});
  report(flags, figures);
}

void check_against_local(bool same) {
  if (!same) throw std::runtime_error("the workers' results differ from those computed here");
}

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= ' ' && code != 0x7f) {
      shown += letter;
    } else {
      shown += {'\\', 'x', digits[code / 16], digits[code % 16]};
    }
  }
  return shown;
}

Progress::Progress(std::size_t total) : total_(total), terminal_(isatty(STDERR_FILENO) != 0) {
  if (terminal_) draw();
}

Progress::~Progress() {
  if (terminal_) std::cerr << '\n';
}

void Progress::advance() {
  ++done_;
  if (terminal_ || done_ * 10 / total_ != (done_ - 1) * 10 / total_) draw();
}

void Progress::report_failure(const std::filesystem::path& file, std::string_view reason) const {
  std::cerr << (terminal_ ? erase_line : "") << printable(file.string()) << ": "
            << printable(reason) << '\n';
  if (terminal_) draw();
}

void Progress::draw() const {
  constexpr std::size_t width = 40;
  std::string bar(done_ * width / total_, '#');
  bar.resize(width, '.');
  std::cerr << (terminal_ ? erase_line : "") << '[' << bar << "] " << done_ << '/' << total_
            << (terminal_ ? "" : "\n");
}

}  // namespace example
