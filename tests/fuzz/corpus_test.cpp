#include <gtest/gtest.h>

#include <filesystem>

#include "tests/fuzz/decoders.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::fuzz {

void PrintTo(const Decoder& decoder, std::ostream* out) { *out << decoder.name; }

namespace {

class Corpus : public testing::TestWithParam<Decoder> {
 protected:
  static std::vector<std::string> files() {
    std::vector<std::string> contents;
    const auto folder =
        std::filesystem::path(rfaas::test::source_file("tests/fuzz/corpus")) / GetParam().target;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      contents.push_back(test::read_file(file));
    }
    return contents;
  }

  /// From a block of just its size, so that AddressSanitizer sees a read past the end.
  static bool accepts(std::string_view content) {
    const std::vector<char> exact(content.begin(), content.end());
    return GetParam().accepts(std::as_bytes(std::span(exact)));
  }
};

// A corpus that a change of format has left behind would no longer lead the fuzzer anywhere.
TEST_P(Corpus, ADecoderAcceptsSomeFileAndKeepsItsRulesOnAllOfThem) {
  EXPECT_GT(std::ranges::count_if(files(), accepts), 0);
}

TEST_P(Corpus, ADecoderRefusesSomeFileThatIsCutShortAndKeepsItsRulesOnAllOfThem) {
  int refused = 0;
  for (const std::string& content : files()) {
    for (std::size_t size = 0; size < content.size(); size += 1 + size / 16) {
      refused += accepts(std::string_view(content).substr(0, size)) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 0);
}

// The names have no "verbs" in them: nothing here needs a device.
INSTANTIATE_TEST_SUITE_P(, Corpus, testing::ValuesIn(all_decoders()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace rfaas::fuzz
