// The real NVRTC judges each kernel. The emulator then gets its source in place of machine code.

#include <cstring>
#include <fstream>

#include "base/system/shared_library.h"
#include "emulator.h"

namespace onward::gpu::cuda::fake {
namespace {

struct Compilation {
  Handle real;
  std::string name;
  std::string source;
  std::string image = {};
};

const Api& real() {
  static const Api api = [] {
    Api loaded;
    const SharedLibrary library(setting("DOUBLE_NVRTC"));
#define BIND(Result, name, ...) \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(library.find(#name));
    ONWARD_NVRTC_FUNCTIONS(BIND)
    return loaded;
  }();
  return api;
}

Compilation& own(Handle program) { return *static_cast<Compilation*>(program); }

}  // namespace

EXPORT NvrtcResult nvrtcVersion(int* major, int* minor) {
  return real().nvrtcVersion(major, minor);
}
EXPORT const char* nvrtcGetErrorString(NvrtcResult result) {
  return real().nvrtcGetErrorString(result);
}
EXPORT NvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return real().nvrtcGetNumSupportedArchs(count);
}
EXPORT NvrtcResult nvrtcGetSupportedArchs(int* targets) {
  return real().nvrtcGetSupportedArchs(targets);
}

EXPORT NvrtcResult nvrtcCreateProgram(Handle* program, const char* source, const char* name,
                                      int count, const char* const* headers,
                                      const char* const* names) {
  CALL(NvrtcResult);
  *program = make_object(Compilation{nullptr, name, source});
  return real().nvrtcCreateProgram(&own(*program).real, source, name, count, headers, names);
}

EXPORT NvrtcResult nvrtcDestroyProgram(Handle* program) {
  real().nvrtcDestroyProgram(&own(*program).real);
  return destroy_object<Compilation, NvrtcResult>(*program);
}

EXPORT NvrtcResult nvrtcCompileProgram(Handle program, int count, const char* const* options) {
  CALL(NvrtcResult);
  Compilation& compilation = own(program);
  const NvrtcResult result = real().nvrtcCompileProgram(compilation.real, count, options);
  if (result != NvrtcResult::kSuccess) return result;
  size_t bytes = 0;
  real().nvrtcGetCUBINSize(compilation.real, &bytes);
  expect(bytes > 0, "NVRTC made no machine code");
  const std::string_view target = std::strstr(options[0], "sm_") + 3;
  compilation.image = text("{}{}\n{}", kImageStart, target, compilation.source);
  std::ofstream(setting("DOUBLE_FOLDER") + "/compiled.txt", std::ios::app)
      << text("{} {}\n", compilation.name, target);
  return result;
}

EXPORT NvrtcResult nvrtcGetProgramLogSize(Handle program, size_t* size) {
  return real().nvrtcGetProgramLogSize(own(program).real, size);
}
EXPORT NvrtcResult nvrtcGetProgramLog(Handle program, char* log) {
  return real().nvrtcGetProgramLog(own(program).real, log);
}

EXPORT NvrtcResult nvrtcGetCUBINSize(Handle program, size_t* size) {
  *size = own(program).image.size() + 1;
  return NvrtcResult::kSuccess;
}

EXPORT NvrtcResult nvrtcGetCUBIN(Handle program, char* code) {
  std::memcpy(code, own(program).image.c_str(), own(program).image.size() + 1);
  return NvrtcResult::kSuccess;
}

}  // namespace onward::gpu::cuda::fake
