/* A checked function in plain C: it is told how much room it has, and may fail with a reason. */

#include <stdio.h>

#include <rfaas/function.h>

/* Replaces each value with the mean of those at most two places from it. */
void moving_average(const double* in, size_t count, double* out) {
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i < 2 ? 0 : i - 2;
    const size_t end = i + 3 < count ? i + 3 : count;
    double sum = 0;
    for (size_t j = first; j < end; ++j) sum += in[j];
    out[i] = sum / (double)(end - first);
  }
}

static int smooth(struct rfaas_call* call) {
  if (call->input_size % sizeof(double) != 0) {
    snprintf(call->message, call->message_capacity, "the input is not a whole number of doubles");
    return 1;
  }
  call->output_size = call->input_size;
  if (call->output_size <= call->output_capacity) {
    moving_average(call->input, call->input_size / sizeof(double), call->output);
  }
  return 0;
}
RFAAS_EXPORT_C(smooth, NULL);
