/* The client for C99, and for any language that can call C. It is in librfaas, beside the C++ one,
 * whose headers give the full meaning of each option.
 *
 * No exception leaves a function. One that fails returns the cause, sets the handle that it was to
 * make to null, and leaves a text for rfaas_error_message. Clients and leases are safe to use from
 * several threads. Handles may be destroyed in any order, but not while they are in use.
 *
 * Options may be null. Otherwise set `size` to the size of the struct, and leave zero whatever is
 * to have its default. Each member takes 8 bytes, and a binding may leave out the last ones. Later
 * releases add members only at the end. Times are in seconds, and lists end with a null pointer. */
#ifndef RFAAS_CLIENT_H
#define RFAAS_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define RFAAS_DETAIL_C_API extern "C" __attribute__((visibility("default")))
#else
#define RFAAS_DETAIL_C_API __attribute__((visibility("default")))
#endif

typedef struct rfaas_client rfaas_client;
typedef struct rfaas_lease rfaas_lease;
typedef struct rfaas_future rfaas_future;

/* RFAAS_OK, or the number of an rfaas::ErrorCode. Later releases may add more. */
typedef int rfaas_status;
enum {
  RFAAS_OK = 0,
  RFAAS_INVALID_ARGUMENT = 1,
  RFAAS_INVALID_SETTINGS = 2,
  RFAAS_LIBRARY_NOT_FOUND = 3,
  RFAAS_LIBRARY_NOT_LOADABLE = 4,
  RFAAS_FUNCTION_NOT_FOUND = 5,
  RFAAS_OUTPUT_TOO_SMALL = 6,
  RFAAS_FUNCTION_FAILED = 7,
  RFAAS_FUNCTION_CRASHED = 8,
  RFAAS_EXECUTOR_LOST = 9,
  RFAAS_TIMEOUT = 10,
  RFAAS_CANCELLED = 11,
  RFAAS_LEASE_ENDED = 12,
  RFAAS_ACCESS_DENIED = 13,
  RFAAS_NO_CAPACITY = 14,
  RFAAS_UNREACHABLE = 15,
  RFAAS_TRANSPORT_UNAVAILABLE = 16,
  RFAAS_OUT_OF_MEMORY = 17,
  RFAAS_PROTOCOL_ERROR = 18,
  RFAAS_SYSTEM_ERROR = 19,
  RFAAS_STATE_LOST = 20,
  RFAAS_DATA_LOST = 21
};

/* Such as "Timeout". It is "OK" for 0, and "Unknown" for a number that is no status. */
RFAAS_DETAIL_C_API const char* rfaas_status_name(rfaas_status status);

/* What went wrong in this thread's last failure. It is never null, and lasts until the next one. */
RFAAS_DETAIL_C_API const char* rfaas_error_message(void);

/* --- Clients */

enum { RFAAS_LOG_DETAIL = 0, RFAAS_LOG_FUNCTION_OUTPUT = 1, RFAAS_LOG_WARNING = 2 };

typedef struct rfaas_client_options {
  size_t size;

  /* At most one of these: "host:port", or a file. With neither, leases come from the cluster that
   * $RFAAS_RESOURCE_MANAGER names, and else from this machine. */
  const char* resource_manager;
  const char* executors_database;

  const char* key_file;
  double peer_timeout;
  const char* source_address;
  uint64_t local_cores;
  uint64_t local_memory_mib;
  const char* const* transport_settings; /* Each is KEY=VALUE. */

  /* Gets one line at a time on a thread of its own, until the client and its leases have been
   * destroyed. It must not call into the client. */
  void (*log)(void* context, int level, const char* line);
  void* log_context;
} rfaas_client_options;

RFAAS_DETAIL_C_API rfaas_status rfaas_client_create(const rfaas_client_options* options,
                                                    rfaas_client** client);

/* Its leases carry on. Like the other two that destroy a handle, it ignores null. */
RFAAS_DETAIL_C_API void rfaas_client_destroy(rfaas_client* client);

/* Pool memory, which travels with no copy. It is aligned to 64 bytes, and lasts until it is given
 * back with the same size, or until the client is destroyed. */
RFAAS_DETAIL_C_API rfaas_status rfaas_allocate(rfaas_client* client, size_t size, void** memory);
RFAAS_DETAIL_C_API rfaas_status rfaas_deallocate(rfaas_client* client, void* memory, size_t size);

/* --- Leases */

typedef struct rfaas_lease_options {
  size_t size;
  const char* library; /* The only member that must be set. */
  uint64_t cores;
  uint64_t memory_mib;
  const char* transport; /* "auto", "shm", "tcp", "verbs" or "fabric". */
  uint64_t pin_threads;  /* 0 or 1, as are the next two. */
  uint64_t process_per_worker;
  uint64_t has_hot_timeout;
  double hot_timeout; /* 0 for a worker that never spins, and -1 for one that never sleeps. */
  uint64_t min_cores;
  double wait;
  double load_timeout;
  const char* name;
  const char* const* files;
  const char* const* environment; /* Each is NAME=VALUE. */
  const char* working_folder;
  uint64_t cores_per_worker;
  const char* const* wrapper;
} rfaas_lease_options;

/* Returns when every worker is ready for calls. */
RFAAS_DETAIL_C_API rfaas_status rfaas_lease_create(rfaas_client* client,
                                                   const rfaas_lease_options* options,
                                                   rfaas_lease** lease);

/* Gives the cores back. Pending calls end with RFAAS_LEASE_ENDED. */
RFAAS_DETAIL_C_API void rfaas_lease_destroy(rfaas_lease* lease);

RFAAS_DETAIL_C_API rfaas_status rfaas_lease_workers(rfaas_lease* lease, unsigned* workers);
RFAAS_DETAIL_C_API rfaas_status rfaas_lease_resize(rfaas_lease* lease, unsigned cores);

/* --- Calls */

typedef struct rfaas_call_options {
  size_t size;
  double timeout;
  uint64_t retries;
  uint64_t has_worker; /* 0 or 1. Without it, any free worker runs the call. */
  uint64_t worker;
} rfaas_call_options;

/* Calls a function and waits. `output_size`, which may be null, gets the bytes of output, or with
 * RFAAS_OUTPUT_TOO_SMALL the bytes that are needed, or with any other failure 0. */
RFAAS_DETAIL_C_API rfaas_status rfaas_execute(rfaas_lease* lease, const char* function,
                                              const void* input, size_t input_size, void* output,
                                              size_t output_capacity,
                                              const rfaas_call_options* options,
                                              size_t* output_size);

/* Calls a function without waiting. Until the call has ended, the input must not change and the
 * output must not be touched. One thread may use a future at a time, but any may cancel it. */
RFAAS_DETAIL_C_API rfaas_status rfaas_async(rfaas_lease* lease, const char* function,
                                            const void* input, size_t input_size, void* output,
                                            size_t output_capacity,
                                            const rfaas_call_options* options,
                                            rfaas_future** future);

/* Waits, and reports the call as rfaas_execute does. It may be called again. */
RFAAS_DETAIL_C_API rfaas_status rfaas_future_get(rfaas_future* future, size_t* output_size);

/* Waits at most this long, which may be 0, and sets `ended` to 1 or 0. The call carries on. */
RFAAS_DETAIL_C_API rfaas_status rfaas_future_wait(rfaas_future* future, double timeout, int* ended);

/* Waits until one of these calls has ended, well or not, and sets `place` to its index. */
RFAAS_DETAIL_C_API rfaas_status rfaas_wait_any(rfaas_future* const* futures, size_t count,
                                               size_t* place);

/* Returns once the call has ended, with RFAAS_CANCELLED as its result unless it was just finishing.
 * If it had started, its executor is stopped and replaced. */
RFAAS_DETAIL_C_API rfaas_status rfaas_future_cancel(rfaas_future* future);

/* Cancels a call that has not ended. One that has started gets a second to finish first. */
RFAAS_DETAIL_C_API void rfaas_future_destroy(rfaas_future* future);

#endif
