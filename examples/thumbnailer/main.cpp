// Files of any size, in and out, through a map in which each call may fail alone. The map's ranges
// are lazy, so only the pictures under way are in memory.

#include <ranges>
#include <set>
#include <string>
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
  std::vector<char> result{};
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

/// The function's input. Its call fails, like any other's, if the file cannot be read.
std::string request(Job& job, Side side) {
  return std::string(reinterpret_cast<const char*>(&side), sizeof side) +
         example::try_to_read(job.source, job.failure);
}

/// Returns how many failed.
std::size_t offload(const rfaas::Function& function, std::vector<Job>& jobs, Side side) {
  const auto input = [&](Job& job) { return request(job, side); };
  const auto output = [&](Job& job) {
    job.result.resize(room_for(side));
    return std::span(job.result);
  };
  example::Progress progress(jobs.size());
  std::size_t failed = 0;
  const auto done = [&](std::size_t place, rfaas::Future call) {
    Job& job = jobs[place];
    const std::vector<char> result = std::move(job.result);
    try {
      example::write_file(job.target, std::span(result).first(call.get()));
    } catch (const std::exception& error) {
      if (job.failure.empty()) job.failure = error.what();
      progress.complain(job.source, job.failure);
      ++failed;
    }
    progress.advance();
  };
  function.map_each(jobs | std::views::transform(input), jobs | std::views::transform(output), done,
                    {.retries = 1});
  return failed;
}

/// Leaves out those that failed on a worker, where even a crash did no harm.
void redo_here(std::vector<Job>& jobs, Side side) {
  std::vector<char> room(room_for(side));
  for (Job& job : jobs) {
    if (!job.failure.empty()) continue;
    const std::span here = std::span(room).first(thumbnail(request(job, side), room));
    // Another node's zlib may pack the same pixels differently.
    example::check_against_local(pictures::decode(here).pixels ==
                                 pictures::decode(example::read_file(job.target)).pixels);
  }
}

int run(const example::Flags& flags) {
  const auto side = static_cast<Side>(flags.number("side", 1, 4096));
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
      example::milliseconds_of([&] { failed = offload(lease.function("thumbnail"), jobs, side); });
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
