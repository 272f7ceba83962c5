#include <string.h>

#include <rfaas/function.h>

static int echo(struct rfaas_call* call) {
  call->output_size = call->input_size;
  if (call->input_size <= call->output_capacity) {
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.*): glibc has no memcpy_s. */
    memcpy(call->output, call->input, call->input_size);
  }
  return 0;
}
RFAAS_EXPORT_C(echo, NULL);
