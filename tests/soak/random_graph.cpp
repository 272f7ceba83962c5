#include "tests/soak/random_graph.hpp"

#include <fmt/core.h>

#include "tests/soak/graph_functions.hpp"

namespace rfaas::soak {
namespace {

/// How a task may end other than with its value. It inherits all of this from its inputs.
struct Fate {
  std::vector<std::pair<std::uint64_t, const char*>> throwers;  ///< Their tags and functions.
  bool crashes = false;
  bool lacks_retries = false;

  void inherit(const Fate& input) {
    for (const auto& thrower : input.throwers) {
      if (std::ranges::count(throwers, thrower) == 0) throwers.push_back(thrower);
    }
    crashes = crashes || input.crashes;
    lacks_retries = lacks_retries || input.lacks_retries;
  }

  [[nodiscard]] bool must_fail() const { return crashes || !throwers.empty(); }
};

template <class T>
struct Vertex {
  Ref<T> ref;
  T expected;
  Fate fate;
  std::string origin;
};

/// A task that is being put together.
struct Draft {
  const char* function;
  TaskOrder order;
  CallOptions options;
  Fate fate;

  template <class T>
  Vertex<T> submitted(Ref<T> ref, T expected) {
    return {std::move(ref), std::move(expected), std::move(fate),
            fmt::format("{} with the tag {}, {} retries and {}", function, order.tag, order.retries,
                        options.worker ? fmt::format("worker {}", *options.worker) : "any worker")};
  }
};

class RandomGraph {
 public:
  RandomGraph(const Lease& lease, const Settings& settings, std::uint64_t seed, GraphTally& tally)
      : lease_(lease), settings_(settings), random_(seed), tally_(tally) {}

  void run() {
    put();
    for (unsigned left = random_.from_one_to(settings_.graph_size); left > 0; --left) {
      act();
      trim(vectors_);
      trim(scalars_);
    }
    if (random_.one_in(8)) return;  // Its tasks run on unobserved, beside those of the next graph.
    if (random_.one_in(2)) wait_for_all();
    for (Vertex<Numbers>& vertex : vectors_) check(vertex);
    for (Vertex<std::uint64_t>& vertex : scalars_) check(vertex);
  }

 private:
  enum class Retries : std::uint8_t { All, None, Some };

  void act() {
    const std::size_t roll = random_.below(100);
    if (roll < 6) {
      put();
    } else if (roll < 50) {
      submit_blend();
    } else if (roll < 58) {
      submit_blend_of_scalars();
    } else if (roll < 72) {
      submit_join();
    } else if (roll < 90) {
      submit_digest();
    } else if (roll < 95) {
      check(pick(vectors_));
    } else if (roll < 98) {
      if (!scalars_.empty()) check(pick(scalars_));
    } else {
      wait_for_any();
    }
  }

  // --- Building.

  /// From nothing to 1 MiB, often near the sizes at which a value changes its way of travelling.
  std::uint32_t random_size() {
    const std::size_t roll = random_.below(100);
    const std::size_t size = roll < 45   ? random_.below(8)
                             : roll < 75 ? random_.below(1000)
                             : roll < 85 ? 990 + random_.below(40)
                             : roll < 98 ? random_.below(16'384)
                                         : random_.below(131'072);
    return static_cast<std::uint32_t>(size);
  }

  Numbers random_numbers() {
    const std::uint32_t size = random_size();
    return unfold(random_.word(), size);
  }

  template <class T>
  T& pick(std::vector<T>& from) {
    return from[random_.below(from.size())];
  }

  /// Drops Refs at random, whether or not their tasks have run.
  template <class T>
  void trim(std::vector<T>& vertices) {
    if (vertices.size() <= most_held_) return;
    std::swap(pick(vertices), vertices.back());
    vertices.pop_back();
  }

  Draft draft(const char* function) {
    Draft task{function, {.tag = random_.word() | 1U, .size = random_size()}, {}, {}};
    if (random_.one_in(8)) task.order.nap_us = random_.from_one_to(2000);
    if (random_.one_in(4)) task.options.worker = random_.from_one_to(lease_.workers()) - 1;
    if (retries_ == Retries::All || (retries_ == Retries::Some && !random_.one_in(10))) {
      task.options.retries = task.order.retries = 1000;
    }
    task.fate.lacks_retries = task.order.retries == 0;
    if (has_failures_ && random_.one_in(30)) {
      task.order.act = TaskAct::Throw;
      task.fate.throwers.emplace_back(task.order.tag, function);
    } else if (has_failures_ && random_.one_in(400) && task.fate.lacks_retries &&
               tally_.faults_have_begun) {
      task.order.act = TaskAct::Abort;
      task.fate.crashes = true;
    }
    ++tally_.tasks;
    return task;
  }

  template <class T>
  const Vertex<T>& input_of(Draft& task, std::vector<Vertex<T>>& from) {
    const Vertex<T>& input = pick(from);
    task.fate.inherit(input.fate);
    return input;
  }

  void put() {
    if (random_.one_in(3) && !vectors_.empty()) {
      const std::uint64_t number = random_.word();
      scalars_.push_back({lease_.put(number), number, {}, "a number that was put"});
    } else {
      const Numbers numbers = random_numbers();
      vectors_.push_back({lease_.put(Numbers(numbers)), numbers, {}, "a vector that was put"});
    }
  }

  void add_blend(Draft& task, const auto& left, const Numbers& left_value) {
    const auto add = [&](const auto& right, const Numbers& right_value) {
      Numbers expected =
          unfold(fold(fold(task.order.tag, left_value), right_value), task.order.size);
      vectors_.push_back(task.submitted(blend_.with(task.options).submit(task.order, left, right),
                                        std::move(expected)));
    };
    if (random_.one_in(4)) {
      const Numbers literal = random_numbers();
      add(literal, literal);
    } else {
      const Vertex<Numbers>& right = input_of(task, vectors_);
      add(right.ref, right.expected);
    }
  }

  void submit_blend() {
    Draft task = draft("blend");
    const Vertex<Numbers>& left = input_of(task, vectors_);
    add_blend(task, left.ref, left.expected);
  }

  void submit_blend_of_scalars() {
    Draft task = draft("blend");
    std::vector<Ref<std::uint64_t>> refs;
    Numbers values;
    for (std::size_t left = scalars_.empty() ? 0 : random_.below(20); left > 0; --left) {
      const Vertex<std::uint64_t>& input = input_of(task, scalars_);
      refs.push_back(input.ref);
      values.push_back(input.expected);
    }
    add_blend(task, refs, values);
  }

  void submit_join() {
    Draft task = draft("join");
    std::vector<Ref<Numbers>> refs;
    std::uint64_t sum = task.order.tag;
    for (std::size_t left = random_.below(7); left > 0; --left) {
      const Vertex<Numbers>& input = input_of(task, vectors_);
      refs.push_back(input.ref);
      sum = fold(sum, input.expected);
    }
    vectors_.push_back(task.submitted(join_.with(task.options).submit(task.order, refs),
                                      unfold(sum, task.order.size)));
  }

  void submit_digest() {
    Draft task = draft("digest");
    const Vertex<Numbers>& input = input_of(task, vectors_);
    scalars_.push_back(task.submitted(digest_.with(task.options).submit(task.order, input.ref),
                                      fold(task.order.tag, input.expected)));
  }

  // --- Checking.

  [[nodiscard]] std::vector<Ref<Numbers>> held_vectors() const {
    std::vector<Ref<Numbers>> refs;
    for (const Vertex<Numbers>& vertex : vectors_) refs.push_back(vertex.ref);
    return refs;
  }

  void wait_for_any() {
    std::vector<Ref<Numbers>> refs = held_vectors();
    check(vectors_.at(wait_any(refs)));
  }

  void wait_for_all() {
    std::vector<Ref<Numbers>> refs = held_vectors();
    wait_all(refs);
    // Once values can be lost, one that had ended may be in the making again.
    const bool ended = std::ranges::all_of(refs, [](Ref<Numbers>& ref) { return ref.ready(); });
    if (!ended && !tally_.faults_have_begun) throw std::runtime_error("wait_all returned early");
  }

  template <class T>
  void check(Vertex<T>& vertex) {
    const auto finding = [&](const std::string& text) {
      return std::runtime_error(vertex.origin + ' ' + text);
    };
    if (random_.one_in(2) && !vertex.ref.wait_for(settings_.bound())) throw finding("never ends");
    try {
      const T value = vertex.ref.get();
      if (vertex.fate.must_fail()) throw finding("has a value, though it or an input must fail");
      if (value != vertex.expected) throw finding("has the wrong value");
      ++tally_.right_values;
    } catch (const Error& error) {
      if (!allows(vertex.fate, error)) {
        throw finding(fmt::format("ended with {}: {}", to_string(error.code()), error.what()));
      }
      ++(error.code() == ErrorCode::ExecutorLost ? tally_.lost_calls
         : error.code() == ErrorCode::DataLost   ? tally_.lost_values
                                                 : tally_.ordered_failures);
    }
  }

  [[nodiscard]] bool allows(const Fate& fate, const Error& error) const {
    const auto names = [text = std::string_view(error.what())](const auto& thrower) {
      return text.find(std::to_string(thrower.first)) != std::string_view::npos &&
             text.find(thrower.second) != std::string_view::npos;
    };
    switch (error.code()) {
      case ErrorCode::FunctionFailed:
        return std::ranges::any_of(fate.throwers, names);
      case ErrorCode::FunctionCrashed:
        return fate.crashes;
      case ErrorCode::ExecutorLost:
      case ErrorCode::DataLost:
        return fate.lacks_retries && tally_.faults_have_begun;
      default:
        return false;
    }
  }

  const Lease& lease_;
  const Settings& settings_;
  Random random_;
  GraphTally& tally_;
  Retries retries_ = random_.one_in(2)   ? Retries::All
                     : random_.one_in(2) ? Retries::None
                                         : Retries::Some;
  bool has_failures_ = random_.one_in(3);
  std::size_t most_held_ = random_.from_one_to(24);
  TypedFunction<decltype(blend)> blend_ = lease_.function<decltype(blend)>("blend");
  TypedFunction<decltype(join)> join_ = lease_.function<decltype(join)>("join");
  TypedFunction<decltype(digest)> digest_ = lease_.function<decltype(digest)>("digest");
  std::vector<Vertex<Numbers>> vectors_;
  std::vector<Vertex<std::uint64_t>> scalars_;
};

}  // namespace

void run_random_graph(const Lease& lease, const Settings& settings, std::uint64_t seed,
                      GraphTally& tally) {
  RandomGraph(lease, settings, seed, tally).run();
  ++tally.graphs;
}

}  // namespace rfaas::soak
