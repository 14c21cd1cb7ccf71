/* Caches a pure function through the C ABI: the number of primes below N.
 *
 *   cc primes.c $(pkg-config --cflags --libs isocache) -o primes && ./primes 1000000
 */
#include <isocache/isocache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int count_primes(void* context, isocache_output* output) {
  const long limit = *(const long*)context;
  long count = 0;
  char text[32];
  for (long n = 2; n < limit; ++n) {
    long divisor = 2;
    while (divisor * divisor <= n && n % divisor != 0) ++divisor;
    count += divisor * divisor > n;
  }
  return isocache_output_append(output, text, (size_t)snprintf(text, sizeof text, "%ld", count));
}

int main(int argc, char** argv) {
  long limit = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  if (limit <= 0) {
    fputs("usage: primes N\n", stderr);
    return 2;
  }
  char program[64];
  snprintf(program, sizeof program, "{\"primes_below\": %ld}", limit);

  isocache_client* client = isocache_client_new(NULL);
  isocache_request* request = isocache_request_new(program, strlen(program));
  isocache_result* result = NULL;
  if (client && request && isocache_request_set_target(request, "compiler", "primes-1") == 0) {
    result = isocache_get_or_compile(client, request, count_primes, &limit);
  }
  size_t size = 0;
  const char* answer = result ? isocache_result_executable(result, &size) : NULL;
  if (answer && isocache_result_outcome(result) == ISOCACHE_HIT) {
    printf("%.*s, from %s\n", (int)size, answer, isocache_result_writer(result));
  } else if (answer) {
    printf("%.*s, computed here\n", (int)size, answer);
  }
  const int status = answer ? 0 : 1;
  isocache_result_free(result);
  isocache_request_free(request);
  isocache_client_free(client);
  return status;
}
