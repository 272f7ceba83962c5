/* A function as version 1 of <rfaas/function.h> described it, with no signature. */

#include <rfaas/function.h>

static int size_of(struct rfaas_call* call) {
  call->output_size = sizeof(uint64_t);
  if (call->output_size <= call->output_capacity) *(uint64_t*)call->output = call->input_size;
  return 0;
}

RFAAS_DETAIL_ENTRY const struct rfaas_function* rfaas_export_size_of(void);

/* What lies behind the description would crash an executor that took it for a string. */
const struct rfaas_function* rfaas_export_size_of(void) {
  static const struct rfaas_function description = {1, 8, size_of, NULL, (const char*)8};
  return &description;
}
