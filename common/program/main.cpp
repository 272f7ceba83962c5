#include "common/program/main.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/os/process.hpp"

namespace rfaas::program {
namespace {

/// Allocates nothing, since the reason may be that memory has run out.
int report_failure(std::string_view name, const char* reason, int status) {
  for (const std::string_view part :
       {name, std::string_view(": "), std::string_view(reason), std::string_view("\n")}) {
    static_cast<void>(std::fwrite(part.data(), 1, part.size(), stderr));
  }
  return status;
}

void flush_stdout() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) base::throw_errno("write to stdout");
}

}  // namespace

int run_main(std::string_view name, int argc, const char* const* argv,
             const std::function<int(Words)>& body) noexcept {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  base::fit_thread_stacks();
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    const int status = body(words);
    flush_stdout();
    return status;
  } catch (const Answered&) {
    return 0;
  } catch (const UsageError& error) {
    return report_failure(name, error.what(), 2);
  } catch (const std::exception& error) {
    return report_failure(name, error.what(), 1);
  }
}

void print(std::string_view text) {
  if (!text.empty()) static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
  flush_stdout();
}

}  // namespace rfaas::program
