// Loads as the file that $RFAAS_TEST_START names tells it to: "crash", "hang", or else normally.
// Before it hangs, it writes its process's id to FILE.loading.

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

__attribute__((constructor)) void start() {
  const char* file = ::secure_getenv("RFAAS_TEST_START");
  std::string order;
  if (file == nullptr) return;
  std::ifstream(file) >> order;
  if (order == "crash") {
    static_cast<void>(std::fputs("the constructor gives up\n", stderr));
    std::abort();
  }
  if (order != "hang") return;
  std::ofstream(file + std::string(".loading")) << ::getpid() << '\n';
  while (true) ::pause();
}

}  // namespace

extern "C" std::uint32_t fine(void* /*in*/, std::uint32_t /*size*/, void* /*out*/) { return 0; }

extern "C" std::uint32_t give_up(void* /*in*/, std::uint32_t /*size*/, void* /*out*/) {
  std::abort();
}
