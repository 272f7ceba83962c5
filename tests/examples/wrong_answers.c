/* Stands in for an example's library. Each function claims success and computes nothing. */

#include <rfaas/function.h>
#include <stdint.h>

#define CLAIM_SUCCESS(name)                           \
  uint32_t name(void* in, uint32_t size, void* out) { \
    (void)in, (void)size, (void)out;                  \
    return 0;                                         \
  }

CLAIM_SUCCESS(price)
CLAIM_SUCCESS(step)
CLAIM_SUCCESS(work)
CLAIM_SUCCESS(smooth)
CLAIM_SUCCESS(count_primes)
CLAIM_SUCCESS(classify)

static int return_nothing(struct rfaas_call* call) {
  (void)call;
  return 0;
}

#define CLAIM_TYPED_SUCCESS(name, signature) \
  RFAAS_DETAIL_EXPORT(name, 8, return_nothing, NULL, signature)

CLAIM_TYPED_SUCCESS(keep, "(list<f64>)->void");
CLAIM_TYPED_SUCCESS(load, "(struct<Recipe,56,8>,str)->void");
CLAIM_TYPED_SUCCESS(factor, "(list<f64>)->list<f64>");
CLAIM_TYPED_SUCCESS(solve, "(list<f64>,list<f64>)->list<f64>");
CLAIM_TYPED_SUCCESS(update, "(list<f64>,list<f64>,list<f64>)->list<f64>");
CLAIM_TYPED_SUCCESS(gradient, "(list<f64>,list<f64>)->list<f64>");
CLAIM_TYPED_SUCCESS(descend, "(list<f64>,list<list<f64>>,f64)->list<f64>");
