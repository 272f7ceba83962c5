#include "benchmarks/support/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace rfaas::bench {
namespace {

constexpr const char* erase_line = "\r\033[K";
constexpr std::size_t bar_width = 30;

void draw(const char* text) { static_cast<void>(std::fputs(text, stderr)); }

}  // namespace

ProgressBar::ProgressBar(std::string label, std::size_t total)
    : label_(std::move(label)), total_(total), on_terminal_(::isatty(STDERR_FILENO) != 0) {
  show(0);
}

ProgressBar::~ProgressBar() {
  if (on_terminal_) draw(erase_line);
}

void ProgressBar::show(std::size_t done) {
  if (!on_terminal_ || total_ == 0) return;
  const auto now = base::Clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(100);
  const std::string bar(bar_width * done / total_, '#');
  draw(
      fmt::format("{}{} [{:<{}}] {}/{}", erase_line, label_, bar, bar_width, done, total_).c_str());
}

}  // namespace rfaas::bench
