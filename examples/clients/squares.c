/* A client in C. It squares numbers on two workers: ./squares PATH/libfunctions.so */
#include <stdio.h>
#include <stdlib.h>

#include <rfaas/client.h>

enum { COUNT = 1000, PARTS = 2, PART = COUNT / PARTS };

static void check(rfaas_status status) {
  if (status == RFAAS_OK) return;
  fprintf(stderr, "%s: %s\n", rfaas_status_name(status), rfaas_error_message());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s LIBRARY\n", argv[0]);
    return 2;
  }
  const rfaas_lease_options options = {
      .size = sizeof options, .library = argv[1], .cores = PARTS, .min_cores = 1};
  rfaas_client* client = NULL;
  rfaas_lease* lease = NULL;
  check(rfaas_client_create(NULL, &client));
  check(rfaas_lease_create(client, &options, &lease));

  void* memory = NULL;
  check(rfaas_allocate(client, sizeof(double[2 * COUNT]), &memory));
  double* numbers = memory;
  double* squares = numbers + COUNT;
  for (int i = 0; i < COUNT; ++i) numbers[i] = i + 1;

  rfaas_future* calls[PARTS];
  for (int i = 0; i < PARTS; ++i) {
    check(rfaas_async(lease, "square", numbers + i * PART, sizeof(double[PART]), squares + i * PART,
                      sizeof(double[PART]), NULL, &calls[i]));
  }
  for (int i = 0; i < PARTS; ++i) {
    check(rfaas_future_get(calls[i], NULL));
    rfaas_future_destroy(calls[i]);
  }

  double sum = 0;
  for (int i = 0; i < COUNT; ++i) sum += squares[i];
  printf("The squares add up to %.0f\n", sum);

  rfaas_lease_destroy(lease);
  rfaas_client_destroy(client); /* Its pool memory goes with it. */
  return 0;
}
