/* Goes through the parts of the C ABI that the example leaves out, and prints what each gives. */
#include <isocache/isocache.h>
#include <stdio.h>
#include <string.h>

static int write_file(void* text, const char* path) {
  FILE* file = text ? fopen(path, "w") : NULL;
  return !file || fputs(text, file) < 0 || fclose(file) != 0;
}

static int refuse(void* context, const void* path, size_t size) {
  return size == strlen(context) && memcmp(path, context, size) == 0;
}

static void step(isocache_client* client, const isocache_request* request, char* text) {
  isocache_result* result = isocache_get_or_compile_file(client, request, "out", write_file, text);
  const char* path = isocache_result_executable(result, NULL);
  char content[16] = "none";
  FILE* file = path ? fopen(path, "r") : NULL;
  if (file && fgets(content, sizeof content, file)) fclose(file);
  printf("%d %s name=%s timed=%d %s\n", isocache_result_outcome(result), content,
         isocache_result_name(result),
         isocache_result_created_ms(result) > 0 && isocache_result_compile_ms(result) > 0,
         isocache_result_message(result));
  isocache_result_free(result);
}

int main(int argc, char** argv) {
  isocache_client* client = isocache_client_new(argv[argc - 1]);
  isocache_request* request = isocache_request_new("[1]", 3);
  isocache_request_set_target(request, "compiler", "c");
  isocache_request_set_name(request, "list");
  isocache_request_set_timeout_ms(request, 60000);
  step(client, request, NULL);
  step(client, request, "first");
  step(client, request, "second");
  isocache_request_set_load(request, refuse, "out");
  step(client, request, "third");
  isocache_request_cancel(request);
  step(client, request, "fourth");
  isocache_request_free(request);
  isocache_client_free(client);
  return 0;
}
