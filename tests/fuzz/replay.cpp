// Stands in for libFuzzer's main: runs each file that is named through the target, once.

#include <fstream>
#include <iterator>
#include <span>
#include <vector>

#include "tests/fuzz/fuzz.hpp"

int main(int count, char** arguments) {
  rfaas::fuzz::require(count > 1, "the corpus has a file");
  for (const char* name : std::span(arguments + 1, arguments + count)) {
    std::ifstream file(name, std::ios::binary);
    rfaas::fuzz::require(file.is_open(), "a corpus file can be read");
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
