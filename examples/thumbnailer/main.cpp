// Files of any size, in and out, through typed calls that may each fail alone. A thread for each
// worker makes them, so only the pictures under way are in memory.

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "pictures/picture.hpp"
#include "support/files.hpp"
#include "support/report.hpp"
#include "thumbnail.hpp"

namespace {

namespace fs = std::filesystem;

struct Job {
  fs::path source;
  fs::path target;
  std::string failure{};
};

std::vector<Job> plan(const std::vector<fs::path>& sources, const fs::path& folder) {
  std::vector<Job> jobs;
  std::set<fs::path> targets;
  for (const fs::path& source : sources) {
    const fs::path target = folder / source.filename();
    if (std::error_code absent; fs::equivalent(source, target, absent)) {
      throw example::UsageError(source.string() + " would be overwritten by its own thumbnail");
    }
    if (!targets.insert(target).second) {
      throw example::UsageError("two pictures would both become " + target.string());
    }
    jobs.push_back({source, target});
  }
  return jobs;
}

/// Returns how many failed.
std::size_t offload(const rfaas::Lease& lease, std::vector<Job>& jobs, std::size_t side) {
  const auto shrink = lease.function<decltype(thumbnail)>("thumbnail").with({.retries = 1});
  example::Progress progress(jobs.size());
  std::mutex reporting;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t place = next++; place < jobs.size(); place = next++) {
      Job& job = jobs[place];
      try {
        const std::string file = example::try_to_read(job.source, job.failure);
        if (job.failure.empty()) example::write_file(job.target, shrink(file, side));
      } catch (const std::exception& error) {
        job.failure = error.what();
      }
      const std::lock_guard lock(reporting);
      if (!job.failure.empty()) progress.report_failure(job.source, job.failure);
      progress.advance();
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < lease.workers()) threads.emplace_back(work);
  threads.clear();
  return static_cast<std::size_t>(
      std::ranges::count_if(jobs, [](const Job& job) { return !job.failure.empty(); }));
}

/// Leaves out those that failed on a worker, where even a crash did no harm.
void redo_here(const std::vector<Job>& jobs, std::size_t side) {
  for (const Job& job : jobs) {
    if (!job.failure.empty()) continue;
    const std::string here = thumbnail(example::read_file(job.source), side);
    // Another node's zlib may pack the same pixels differently.
    example::check_against_local(pictures::decode(here).pixels ==
                                 pictures::decode(example::read_file(job.target)).pixels);
  }
}

int run(const example::Flags& flags) {
  const std::size_t side = flags.number("side", 1, 4096);
  std::vector<Job> jobs = plan(flags.files(), flags.text("output"));

  // With a process for each worker, a picture that crashes a decoder disturbs no other's call.
  const rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                                   .cores = flags.cores(),
                                                   .transport = flags.transport(),
                                                   .hot_timeout = example::hot_timeout,
                                                   .process_per_worker = true});
  fs::create_directories(flags.text("output"));
  std::size_t failed = 0;
  const double offloaded_ms =
      example::milliseconds_of([&] { failed = offload(lease, jobs, side); });
  const double local_ms = example::milliseconds_of([&] { redo_here(jobs, side); });

  example::report(flags, {{"thumbnails", jobs.size() - failed},
                          {"failed", failed},
                          {"transport", to_string(lease.transport())},
                          {"cores", std::size_t{lease.cores()}},
                          {"one_local_core_ms", local_ms},
                          {"offloaded_ms", offloaded_ms}});
  return failed == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{"Makes thumbnails of JPEG and PNG files on leased workers.",
                             {{"output", "FOLDER", "Where they go", "thumbnails"},
                              {"side", "PIXELS", "The most on the longer side", "256"},
                              {"cores", "N", "Workers", example::cores_here()}},
                             "PICTURE"};
  return example::run(argc, argv, usage, run);
}
