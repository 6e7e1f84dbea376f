// The functions that onnxruntime's library exports. Everything else is reached through its table.

#include <onward/operator.h>

#include <atomic>
#include <cstdint>

#include "bindings/onnxruntime/engine.h"

namespace onward::stand_in {
namespace {

/// This is onnxruntime's OrtApiBase.
struct ApiBase {
  const void* (*get_api)(uint32_t version);
  const char* (*get_version_string)();
};

void report(const Failure& failure) {
  const bool is_missing = failure.text[0] == '\0';
  std::fprintf(stderr,
               "onward: this onnxruntime library is Onward's, and needs its engine, but %s%s; copy "
               "%s beside it, from the folder that it came from\n",
               is_missing ? kEngineFile : failure.text, is_missing ? " was not found" : "",
               kEngineFile);
}

const ApiBase* engine_base(Failure& failure) {
  static constinit std::atomic<const ApiBase*> found = nullptr;
  if (found == nullptr) {
    if (void* function = find_in_engine("onward_ort_api_base", failure))
      found = static_cast<const ApiBase*>(reinterpret_cast<const void* (*)()>(function)());
  }
  return found;
}

/// Callers use the base without a check, so there is one even without the engine. Some of them
/// check its version before they ask for the table, which is when the cause is told.
constexpr ApiBase kBaseWithoutEngine = {
    .get_api = [](uint32_t version) -> const void* {
      Failure failure;
      if (const ApiBase* base = engine_base(failure)) return base->get_api(version);
      report(failure);
      return nullptr;
    },
    .get_version_string = [] { return "1.32.0"; },
};

void* append_provider(void* options, const char* name, int device_id) {
  Failure failure;
  if (void* function = find_in_engine("onward_ort_append_provider", failure))
    return reinterpret_cast<void* (*)(void*, const char*, int)>(function)(options, name, device_id);
  report(failure);
  // Null would mean success. With no table, the caller can do nothing else with a status.
  static char unreadable_status;
  return &unreadable_status;
}

}  // namespace

extern "C" {

ONWARD_EXPORT const void* OrtGetApiBase() {
  Failure failure;
  const ApiBase* base = engine_base(failure);
  return base != nullptr ? base : &kBaseWithoutEngine;
}

ONWARD_EXPORT void* OrtSessionOptionsAppendExecutionProvider_CPU(void* options, int /*use_arena*/) {
  return append_provider(options, "CPU", 0);
}

ONWARD_EXPORT void* OrtSessionOptionsAppendExecutionProvider_CUDA(void* options, int device_id) {
  return append_provider(options, "CUDA", device_id);
}

ONWARD_EXPORT void* OrtSessionOptionsAppendExecutionProvider_DML(void* options, int device_id) {
  return append_provider(options, "DML", device_id);
}

}  // extern "C"

}  // namespace onward::stand_in
