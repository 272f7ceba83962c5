/* Checked functions through the C interface. */

#include <rfaas/function.h>
#include <stdio.h>
#include <stdlib.h>

static int create_total(struct rfaas_call* call) {
  call->state = calloc(1, sizeof(int64_t));
  return call->state == NULL;
}

static const struct rfaas_state running_total = {create_total, free};

static int accumulate(struct rfaas_call* call) {
  if (call->input_size != sizeof(int64_t)) {
    (void)snprintf(call->message, call->message_capacity, "one number, please");
    return 1;
  }
  int64_t* total = call->state;
  *total += *(const int64_t*)call->input;
  call->output_size = sizeof *total;
  if (call->output_size <= call->output_capacity) *(int64_t*)call->output = *total;
  return 0;
}

RFAAS_EXPORT_C(accumulate, &running_total);
