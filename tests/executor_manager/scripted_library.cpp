// A function library that, as it is loaded, does what the variable SCRIPT says.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

void touch(std::size_t mib, int flags) {
  void* pages = ::mmap(nullptr, mib << 20, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) std::abort();
  std::memset(pages, 1, mib << 20);
}

[[gnu::constructor]] void act() {
  const char* script = std::getenv("SCRIPT");
  if (script == nullptr) return;
  const std::string_view word = script;
  if (word == "hog-in-child" && ::fork() != 0) return;
  if (word.starts_with("hog")) touch(400, MAP_PRIVATE);
  if (word == "share") touch(400, MAP_SHARED);
  while (word == "hang" || word == "hog-in-child") ::pause();
  if (word == "abort") {
    static_cast<void>(std::fputs("giving up", stderr));
    std::abort();
  }
  if (word == "babble" && ::write(3, "\xFF\xFF\xFF\xFF\xFF\xFF", 6) != 6) std::abort();
  // NOLINTNEXTLINE(cert-env33-c): running the test's own shell command is the point.
  if (word.starts_with("sh ") && std::system(script + 3) < 0) std::abort();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] std::uint32_t nothing(void* /*in*/,
                                                                std::uint32_t /*size*/,
                                                                void* /*out*/) {
  return 0;
}
