/* Stands in for an example's library. Each function claims success and computes nothing. */

#include <stdint.h>

#define CLAIM_SUCCESS(name)                           \
  uint32_t name(void* in, uint32_t size, void* out) { \
    (void)in, (void)size, (void)out;                  \
    return 0;                                         \
  }

CLAIM_SUCCESS(price)
CLAIM_SUCCESS(keep)
CLAIM_SUCCESS(step)
CLAIM_SUCCESS(work)
CLAIM_SUCCESS(smooth)
CLAIM_SUCCESS(count_primes)
CLAIM_SUCCESS(load)
CLAIM_SUCCESS(classify)
