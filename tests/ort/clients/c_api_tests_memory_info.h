// One of the tests' kernels makes onnxruntime's private OrtMemoryInfo on its stack, and passes its
// address to the table. That layout differs between releases, so this one asks the library instead.
#pragma once

#include <onnxruntime_c_api.h>

struct OrtMemoryInfo {
  template <class Device>
  OrtMemoryInfo(const char* /*name*/, OrtAllocatorType type, const Device& /*cpu*/) {
    api->ReleaseStatus(api->CreateCpuMemoryInfo(type, OrtMemTypeDefault, &made));
  }
  OrtMemoryInfo(const OrtMemoryInfo&) = delete;
  ~OrtMemoryInfo() { api->ReleaseMemoryInfo(made); }

  const OrtMemoryInfo* operator&() const { return made; }

  const OrtApi* api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtMemoryInfo* made = nullptr;
};
