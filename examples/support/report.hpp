#pragma once

// How the examples time themselves, and say what they found.

#include <chrono>
#include <cstddef>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/flags.hpp"

namespace example {

double milliseconds_of(const std::function<void()>& action);
double median(std::vector<double> values);

struct Comparison {
  double first_local_ms;
  double first_offloaded_ms;
  double local_ms;  ///< The median of the runs after the first.
  double offloaded_ms;
};

/// For a lease whose calls `compare` times.
inline constexpr std::chrono::milliseconds hot_timeout{10};

/// Runs the two in turn, once and then `repetitions` times more. It pauses before each run until
/// the other side's threads have stopped spinning, so each has the cores to itself.
Comparison compare(std::size_t repetitions, const std::function<void()>& local,
                   const std::function<void()>& offloaded);

struct Figure {
  std::string_view name;
  std::variant<std::size_t, double, std::string_view> value;  ///< NaN stands for none.
};

/// Prints a line for each figure, or with --json one object.
void report(const Flags& flags, const std::vector<Figure>& figures, std::ostream& out = std::cout);

/// The same, followed by the times of a comparison whose local side was OpenMP.
void report_against_openmp(const Flags& flags, std::vector<Figure> figures,
                           const Comparison& times);

/// Throws unless `same`.
void check_against_local(bool same);

/// With control characters written as \xNN, so that a file's name stays one line of text.
std::string printable(std::string_view text);

/// A bar on stderr if that is a terminal, and otherwise a line for each tenth of the work.
class Progress {
 public:
  explicit Progress(std::size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance();
  void report_failure(const std::filesystem::path& file, std::string_view reason) const;

 private:
  void draw() const;

  std::size_t total_;
  std::size_t done_ = 0;
  bool terminal_;
};

}  // namespace example
