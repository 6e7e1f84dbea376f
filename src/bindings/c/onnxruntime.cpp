// What libonnxruntime forwards to. No header declares these, since programs use that library.

#include <onward/onward.h>

#include "ort_api/abi/tables.h"
#include "ort_api/sessions/providers.h"

extern "C" {

ONWARD_API const void* onward_ort_api_base() { return &onward::ort::api_base(); }

ONWARD_API void* onward_ort_append_provider(void* options, const char* name, int device_id) {
  using namespace onward::ort;
  api_base();
  return append_device(static_cast<OrtSessionOptions*>(options), name, device_id);
}
}
