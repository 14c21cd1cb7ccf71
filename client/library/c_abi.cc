#include <memory>

#include "isocache/client.h"
#include "isocache/isocache.h"

struct isocache_client {
  isocache::Client client;
};

struct isocache_request {
  isocache::Request request;
  std::atomic<bool> cancelled = false;
  isocache_load_fn load = nullptr;
  void* load_context = nullptr;
};

struct isocache_output {
  std::string bytes;
  bool incomplete = false;
};

struct isocache_result {
  isocache::Result result;
};

namespace {

using isocache::Outcome;
static_assert(ISOCACHE_HIT == static_cast<int>(Outcome::kHit) &&
              ISOCACHE_MISS == static_cast<int>(Outcome::kMiss) &&
              ISOCACHE_DECLINED == static_cast<int>(Outcome::kDeclined) &&
              ISOCACHE_OFF == static_cast<int>(Outcome::kOff) &&
              ISOCACHE_ERROR == static_cast<int>(Outcome::kError) &&
              ISOCACHE_TIMEOUT == static_cast<int>(Outcome::kTimeout) &&
              ISOCACHE_CANCELLED == static_cast<int>(Outcome::kCancelled));

// No exception may reach a C caller.
template <typename Value, typename Function>
Value Or(Value fallback, Function function) {
  try {
    return function();
  } catch (const std::exception&) {
    return fallback;
  }
}

template <typename Object, typename Function>
Object* New(Function make) {
  return Or<Object*>(nullptr, [&] { return new Object{make()}; });
}

}  // namespace

isocache_client* isocache_client_new(const char* url) {
  return New<isocache_client>([&] {
    isocache::Options options = isocache::Options::FromEnvironment();
    if (url != nullptr) options.url = url;
    return isocache::Client(std::move(options));
  });
}

void isocache_client_free(isocache_client* client) { delete client; }

isocache_request* isocache_request_new(const void* program, size_t size) {
  auto* made = New<isocache_request>(
      [&] { return isocache::Request{.program = {static_cast<const char*>(program), size}}; });
  if (made == nullptr) return nullptr;
  made->request.cancelled = &made->cancelled;
  made->request.load = [made](std::string_view executable) {
    return made->load == nullptr ||
           made->load(made->load_context, executable.data(), executable.size()) == 0;
  };
  return made;
}

void isocache_request_free(isocache_request* request) { delete request; }

int isocache_request_set_target(isocache_request* request, const char* field, const char* value) {
  return Or(-1, [&] {
    request->request.target.Set(field, value);
    return 0;
  });
}

int isocache_request_set_name(isocache_request* request, const char* name) {
  return Or(-1, [&] {
    request->request.name = name;
    return 0;
  });
}

void isocache_request_set_timeout_ms(isocache_request* request, int64_t milliseconds) {
  request->request.timeout = std::chrono::milliseconds(milliseconds);
}

void isocache_request_set_load(isocache_request* request, isocache_load_fn load, void* context) {
  request->load = load;
  request->load_context = context;
}

void isocache_request_cancel(isocache_request* request) { request->cancelled = true; }

int isocache_output_append(isocache_output* output, const void* bytes, size_t size) {
  output->incomplete |= Or(true, [&] {
    output->bytes.append(static_cast<const char*>(bytes), size);
    return false;
  });
  return output->incomplete ? -1 : 0;
}

isocache_result* isocache_get_or_compile(isocache_client* client, const isocache_request* request,
                                         isocache_compile_fn compile, void* context) {
  return New<isocache_result>([&] {
    return client->client.GetOrCompile(request->request, [&]() -> std::optional<std::string> {
      isocache_output output;
      if (compile(context, &output) != 0 || output.incomplete) return std::nullopt;
      return std::move(output.bytes);
    });
  });
}

isocache_result* isocache_get_or_compile_file(isocache_client* client,
                                              const isocache_request* request, const char* path,
                                              isocache_compile_file_fn compile, void* context) {
  return New<isocache_result>([&] {
    isocache::Result result = client->client.GetOrCompileFile(
        request->request, path, [&] { return compile(context, path) == 0; });
    result.executable = path;
    return result;
  });
}

isocache_outcome isocache_result_outcome(const isocache_result* result) {
  return static_cast<isocache_outcome>(result->result.outcome);
}

const void* isocache_result_executable(const isocache_result* result, size_t* size) {
  if (size != nullptr) *size = result->result.ok ? result->result.executable.size() : 0;
  return result->result.ok ? result->result.executable.c_str() : nullptr;
}

const char* isocache_result_message(const isocache_result* result) {
  return result->result.message.c_str();
}

const char* isocache_result_writer(const isocache_result* result) {
  return result->result.provenance.writer.c_str();
}

const char* isocache_result_name(const isocache_result* result) {
  return result->result.provenance.name.c_str();
}

int64_t isocache_result_created_ms(const isocache_result* result) {
  const auto since_epoch = result->result.provenance.created.time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

int64_t isocache_result_compile_ms(const isocache_result* result) {
  return result->result.provenance.compile_time.count();
}

void isocache_result_free(isocache_result* result) { delete result; }
