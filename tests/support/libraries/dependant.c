/* Built twice: with a dependency that the loader cannot find, and with none. */

#include <stdint.h>

int defined_elsewhere(void);

uint32_t ask_elsewhere(void* in, uint32_t size, void* out) {
  (void)in;
  (void)out;
  return size * (uint32_t)defined_elsewhere();
}
