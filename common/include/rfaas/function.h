/* The C interface of a checked function. C++ authors include <rfaas/function.hpp> instead.
 *
 * A library offers the function NAME by defining
 *
 *     const struct rfaas_function* rfaas_export_NAME(void);
 *
 * which RFAAS_EXPORT_C does. It links against nothing of rFaaS. Later versions only add members at
 * the ends of these structs, and executors go on serving every earlier version. */
#ifndef RFAAS_FUNCTION_H
#define RFAAS_FUNCTION_H

#include <stddef.h>
#include <stdint.h>

#define RFAAS_FUNCTION_VERSION 2

/* NOLINTBEGIN(readability-identifier-naming) */

/* One argument of a typed function. Its bytes may have any alignment. */
struct rfaas_argument {
  const void* data;
  uint64_t size;

  /* If this is not null, the argument is a sequence whose `size` elements lie apart, each encoded
   * as an argument of its own. */
  const struct rfaas_argument* elements;
};

/* One call. Its pointers are good until the function returns. Input and output never overlap. */
struct rfaas_call {
  const void* input;
  uint64_t input_size;
  void* output;
  uint64_t output_capacity;

  /* The function sets this to the bytes written. If the result does not fit, it sets the bytes
   * needed, and the caller gets an error with that figure. */
  uint64_t output_size;

  /* This worker's state, if the function has any. */
  void* state;

  /* A function that fails may put its reason here, ended by a zero byte. */
  char* message;
  uint64_t message_capacity;

  /* Since version 2, for a typed function. If `arguments` is null, they are encoded in `input`. */
  const struct rfaas_argument* arguments;
  uint64_t argument_count;

  /* A typed function whose result does not fit `output` calls this, once. It sets `output` and
   * `output_capacity` and returns 0, or else the function must fail and leave `message` alone. */
  int (*grow_output)(struct rfaas_call* call, uint64_t size);
  void* executor; /* For `grow_output`. */
};

/* Something that a worker sets up once and keeps between calls. Functions that point to the same
 * rfaas_state share it. Both callbacks run on the worker's thread. */
struct rfaas_state {
  /* Runs before the first call that needs it, and sets call->state. If it returns anything but 0,
   * that call fails and the next one tries again. */
  int (*create)(struct rfaas_call* call);

  /* Runs when the lease is released with no call in flight. May be null. */
  void (*destroy)(void* state);
};

struct rfaas_function {
  uint32_t version;   /* RFAAS_FUNCTION_VERSION */
  uint32_t alignment; /* Of input and output: a power of two, at most 4096. */

  /* Returns 0, or anything else for a failure. Workers run it at the same time. */
  int (*run)(struct rfaas_call* call);

  const struct rfaas_state* state; /* May be null. */

  /* Since version 2. The types of a typed function, or null for one that takes bytes. */
  const char* signature;
};

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
#define RFAAS_DETAIL_ENTRY extern "C" __attribute__((visibility("default")))
#else
#define RFAAS_DETAIL_ENTRY __attribute__((visibility("default")))
#endif

/* The declaration at the end takes the user's semicolon. */
#define RFAAS_DETAIL_EXPORT(name, alignment, run, state, signature)                           \
  RFAAS_DETAIL_ENTRY const struct rfaas_function* rfaas_export_##name(void);                  \
  RFAAS_DETAIL_ENTRY const struct rfaas_function* rfaas_export_##name(void) {                 \
    static const struct rfaas_function rfaas_entry = {RFAAS_FUNCTION_VERSION, alignment, run, \
                                                      state, signature};                      \
    return &rfaas_entry;                                                                      \
  }                                                                                           \
  struct rfaas_end_of_export

/* Offers `int name(struct rfaas_call*)`, with input and output aligned to 8 bytes. `state` points
 * to a struct rfaas_state, or is null. */
#define RFAAS_EXPORT_C(name, state) RFAAS_DETAIL_EXPORT(name, 8, name, state, NULL)

#endif
