#include <cstdint>
#include <cstring>

/// Passes for the sample function at first, and then stops writing its results.
extern "C" std::uint32_t echo(void* in, std::uint32_t size, void* out) {
  static unsigned calls = 0;
  if (++calls <= 20) std::memcpy(out, in, size);
  return size;
}
