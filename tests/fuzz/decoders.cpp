#include "tests/fuzz/decoders.hpp"

#include <cstdio>
#include <cstdlib>

namespace rfaas::fuzz {

std::vector<Decoder> all_decoders() {
  std::vector<Decoder> all;
  for (const auto list : {control_decoders, executor_decoders, task_decoders, text_decoders,
                          transport_decoders, value_decoders}) {
    for (const Decoder& decoder : list()) all.push_back(decoder);
  }
  return all;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "broken: %s\n", rule));
  std::abort();
}

}  // namespace rfaas::fuzz
