// Costly state. The model travels to each worker whenever that starts, so the nodes need not share
// a file system. Every picture then goes to whichever worker is free.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>
#include <string>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "model.hpp"
#include "support/files.hpp"
#include "support/report.hpp"

namespace {

Recipe recipe_from(const example::Flags& flags) {
  const std::array<float, 3> shape = flags.triple("shape", 1, 4096);
  const auto size = [&](std::size_t i) { return static_cast<std::size_t>(shape[i]); };
  const bool last = size(0) != 1 && size(0) != 3;
  if (last && size(2) != 1 && size(2) != 3) {
    throw example::UsageError("--shape must start or end with 1 or 3 channels");
  }
  return {.channels = size(last ? 2 : 0),
          .height = size(last ? 0 : 1),
          .width = size(last ? 1 : 2),
          .mean = flags.triple("mean", -1e6F, 1e6F),
          .deviation = flags.triple("deviation", 1e-6F, 1e6F),
          .channels_last = last,
          .blue_first = flags.has("bgr")};
}

std::vector<std::string> labels_from(const example::Flags& flags) {
  std::istringstream text(flags.has("labels") ? example::read_file(flags.text("labels")) : "");
  std::vector<std::string> labels;
  for (std::string line; std::getline(text, line);)
    labels.push_back(line.substr(0, line.find('\r')));
  return labels;
}

/// Returns the places of the pictures that now have a guess, in order.
std::vector<std::size_t> offload(const rfaas::Function& function,
                                 const std::vector<std::filesystem::path>& files,
                                 std::vector<Guess>& guesses) {
  std::vector<std::string> failures(files.size());
  const auto input = [&](const std::filesystem::path& file) {
    return example::try_to_read(file, failures[static_cast<std::size_t>(&file - files.data())]);
  };
  example::Progress progress(files.size());
  std::vector<std::size_t> good;
  const auto done = [&](std::size_t place, rfaas::Future call) {
    try {
      call.get();
      good.push_back(place);
    } catch (const rfaas::Error& error) {
      progress.report_failure(files[place],
                              failures[place].empty() ? error.what() : failures[place]);
    }
    progress.advance();
  };
  function.map_each(files | std::views::transform(input), rfaas::chunks(guesses, 1), done,
                    {.needs_state = true});
  std::ranges::sort(good);
  return good;
}

int run(const example::Flags& flags) {
  const std::vector<std::filesystem::path>& files = flags.files();
  const Recipe recipe = recipe_from(flags);
  const std::vector<std::string> labels = labels_from(flags);
  const std::string model = example::read_file(flags.text("model"));

  rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                             .cores = flags.cores(),
                                             .transport = flags.transport(),
                                             .hot_timeout = example::hot_timeout});
  const rfaas::Transport transport = lease.transport();
  const auto send = lease.function<decltype(load)>("load");
  const double setup_ms = example::milliseconds_of(
      [&] { lease.on_worker_start([&, send](unsigned /*worker*/) { send(recipe, model); }); });
  std::vector<Guess> guesses(files.size());
  std::vector<std::size_t> good;
  const double offloaded_ms =
      example::milliseconds_of([&] { good = offload(lease.function("classify"), files, guesses); });
  const rfaas::Usage usage = lease.release();

  Model local_model;
  load(local_model, recipe, model);
  const double local_ms = example::milliseconds_of([&] {
    for (const std::size_t place : good) {
      Guess here{};
      classify(local_model, example::read_file(files[place]), {&here, 1});
      // OpenCV rounds differently on another kind of processor.
      const double difference = std::abs(here.score - guesses[place].score);
      example::check_against_local(here.label == guesses[place].label &&
                                   difference <= 1e-3 * (1 + std::abs(here.score)));
    }
  });

  for (const std::size_t place : good) {
    const auto [label, score] = guesses[place];
    std::cout << example::printable(files[place].string()) << '\t'
              << example::printable(label < labels.size() ? labels[label] : std::to_string(label))
              << '\t' << score << '\n';
  }
  example::report(flags,
                  {{"classified", good.size()},
                   {"failed", files.size() - good.size()},
                   {"transport", to_string(transport)},
                   {"cores", std::size_t{flags.cores()}},
                   {"calls", usage.calls},
                   {"setup_ms", setup_ms},
                   {"one_local_core_ms", local_ms},
                   {"offloaded_ms", offloaded_ms}},
                  std::cerr);
  return good.size() == files.size() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Classifies JPEG and PNG files on leased workers. Prints each one's name, class and score.",
      {{"model", "FILE", "An ONNX model that takes one picture (required)"},
       {"labels", "FILE", "The names of its classes, one on each line"},
       {"shape", "A,B,C", "Its input, with the channels first or last", "3,224,224"},
       {"mean", "A,B,C", "Taken off each channel's values", "123.675,116.28,103.53"},
       {"deviation", "A,B,C", "What they are then divided by", "58.395,57.12,57.375"},
       {"bgr", nullptr, "The model wants blue first"},
       {"cores", "N", "Workers", example::cores_here()}},
      "PICTURE"};
  return example::run(argc, argv, usage, run);
}
