// Functions that tell what they find around them, or fail in a known place.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define FUNCTION(name) \
  __attribute__((visibility("default"))) uint32_t name(char* in, uint32_t size, char* out)

// NOLINTBEGIN: every function has the same parameters, and the faults are deliberate.

enum { room = 65536 };

/// Runs its input in a shell, and returns what that prints.
FUNCTION(shell) {
  snprintf(out, room, "exec 2>&1; %.*s", (int)size, in);
  FILE* printed = popen(out, "r");
  const size_t got = fread(out, 1, room, printed);
  pclose(printed);
  return (uint32_t)got;
}

FUNCTION(process_id) { return (uint32_t)sprintf(out, "%d", getpid()); }

FUNCTION(say) {
  printf("printf %.*s", (int)size, in);
  puts(" and puts");
  fflush(stdout);
  fprintf(stderr, "stderr %.*s\n", (int)size, in);
  const int length = sprintf(out, "write %.*s\n", (int)size, in);
  return write(STDOUT_FILENO, out, (size_t)length) != length;
}

FUNCTION(redirect) {
  if (freopen("redirected", "w", stdout) == NULL) abort();
  puts("kept");
  return (uint32_t)fflush(stdout);
}

FUNCTION(close_output) {
  const struct iovec parts[] = {{"last ", 5}, {"words\n", 6}};
  if (writev(STDOUT_FILENO, parts, 2) != 11 || fclose(stdout) != 0) abort();
  puts("lost");
  return (uint32_t)sprintf(out, "%d", (int)write(STDOUT_FILENO, "x", 1));
}

static inline __attribute__((always_inline)) int read_cell(const volatile int* cell) {
  return *cell + 1;  // The fault is here.
}
__attribute__((noinline)) static int sum_cells(uintptr_t address) {
  return read_cell((int*)address) + 1;
}
FUNCTION(crash) { return (uint32_t)sum_cells(size) + 1; }

FUNCTION(call_null) { return ((uint32_t (*)(void))(uintptr_t)size)() + 1; }

__attribute__((noinline)) static uint32_t descend(const volatile char* above, uint32_t depth) {
  volatile char frame[256];
  frame[0] = above[0];
  return depth == UINT32_MAX ? 0 : descend(frame, depth + 1) + (uint32_t)frame[0];
}
FUNCTION(overflow) { return descend(out, 0); }

static void* descend_on_thread(void* out) { return (void*)(uintptr_t)descend(out, 0); }
FUNCTION(overflow_on_thread) {
  pthread_t thread;
  pthread_create(&thread, NULL, descend_on_thread, out);
  return (uint32_t)pthread_join(thread, NULL);
}

FUNCTION(give_up) { abort(); }

__attribute__((noinline)) static uint32_t wait_a_while(void) { return sleep(600) + 1; }
FUNCTION(hang) { return wait_a_while() + 1; }

/// Returns once there is a file with this name.
FUNCTION(wait_for_file) {
  char path[4096];
  snprintf(path, sizeof path, "%.*s", (int)size, in);
  puts("waiting");
  while (access(path, F_OK) != 0) usleep(2000);
  return 0;
}

FUNCTION(read_freed) {
  char* volatile memory = malloc(16);
  free(memory);
  out[0] = memory[size];
  return 1;
}

#ifdef WITH_HELPER
int helper(void);
FUNCTION(helped) { return (uint32_t)sprintf(out, "%d", helper()); }
#endif
// NOLINTEND
