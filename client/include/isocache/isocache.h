/* The C ABI of isocache. Text is UTF-8. No function keeps a pointer unless it says so. */
#ifndef ISOCACHE_ISOCACHE_H_
#define ISOCACHE_ISOCACHE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct isocache_client isocache_client;
typedef struct isocache_request isocache_request;
typedef struct isocache_output isocache_output;
typedef struct isocache_result isocache_result;

/* What the cache did. After a compile, this says why there had to be one. */
typedef enum isocache_outcome {
  ISOCACHE_HIT = 0,
  ISOCACHE_MISS = 1,
  ISOCACHE_DECLINED = 2,
  ISOCACHE_OFF = 3,
  ISOCACHE_ERROR = 4,
  ISOCACHE_TIMEOUT = 5,
  ISOCACHE_CANCELLED = 6
} isocache_outcome;

/* Here and below, an int is 0 for success, and a null result means that memory ran out.
   The free functions take null. */

/* Thread-safe. Reads the ISOCACHE_* variables; `url`, unless null, overrides ISOCACHE_URL. */
isocache_client* isocache_client_new(const char* url);
void isocache_client_free(isocache_client* client);

/* `program` is not copied, and must outlive the request. */
isocache_request* isocache_request_new(const void* program, size_t size);
void isocache_request_free(isocache_request* request);
int isocache_request_set_target(isocache_request* request, const char* field, const char* value);
int isocache_request_set_name(isocache_request* request, const char* name);
/* The most that the cache may take before the compile, and again after it. */
void isocache_request_set_timeout_ms(isocache_request* request, int64_t milliseconds);
/* `load` gets a verified hit, or its path. If it fails, the entry is reported and compiled anew. */
typedef int (*isocache_load_fn)(void* context, const void* executable, size_t size);
void isocache_request_set_load(isocache_request* request, isocache_load_fn load, void* context);
/* Ends the call that uses this request, unless it is compiling. Safe from any thread. */
void isocache_request_cancel(isocache_request* request);

/* Runs at most once, on the calling thread. It appends the executable to `output`. */
typedef int (*isocache_compile_fn)(void* context, isocache_output* output);
int isocache_output_append(isocache_output* output, const void* bytes, size_t size);
isocache_result* isocache_get_or_compile(isocache_client* client, const isocache_request* request,
                                         isocache_compile_fn compile, void* context);

/* The same for an executable of any size: `compile` writes the file `path`. */
typedef int (*isocache_compile_file_fn)(void* context, const char* path);
isocache_result* isocache_get_or_compile_file(isocache_client* client,
                                              const isocache_request* request, const char* path,
                                              isocache_compile_file_fn compile, void* context);

/* What these return lives as long as the result. */
isocache_outcome isocache_result_outcome(const isocache_result* result);
/* Null if the compile failed or the call was cancelled. The path, for the call that takes one. */
const void* isocache_result_executable(const isocache_result* result, size_t* size);
const char* isocache_result_message(const isocache_result* result);
/* The provenance of a hit: who compiled it, under what name, when (Unix time) and for how long. */
const char* isocache_result_writer(const isocache_result* result);
const char* isocache_result_name(const isocache_result* result);
int64_t isocache_result_created_ms(const isocache_result* result);
int64_t isocache_result_compile_ms(const isocache_result* result);
void isocache_result_free(isocache_result* result);

#ifdef __cplusplus
}
#endif

#endif /* ISOCACHE_ISOCACHE_H_ */
