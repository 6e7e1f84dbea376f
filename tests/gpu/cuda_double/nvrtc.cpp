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
  std::string log = {};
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

/// The tests read the source, the machine code, and what the assembler says of its registers.
NvrtcResult compile_for(Compilation& compilation, int target, int count,
                        const char* const* options) {
  const NvrtcResult result = real().nvrtcCompileProgram(compilation.real, count, options);
  const auto fetch = [&](auto measure, auto get) {
    size_t size = 0;
    measure(compilation.real, &size);
    std::string bytes(size, '\0');
    get(compilation.real, bytes.data());
    return bytes;
  };
  const std::string log = fetch(real().nvrtcGetProgramLogSize, real().nvrtcGetProgramLog);
  compilation.log = log.substr(0, log.find('\0'));
  if (result != NvrtcResult::kSuccess) return result;
  const std::string code = fetch(real().nvrtcGetCUBINSize, real().nvrtcGetCUBIN);
  expect(!code.empty(), "NVRTC made no machine code");
  const std::string stem = text("{}/{}-{:x}", setting("DOUBLE_FOLDER"), compilation.name,
                                std::hash<std::string>()(compilation.source));
  std::ofstream(stem + ".cu") << compilation.source;
  std::ofstream(text("{}-{}.log", stem, target)) << log;
  std::ofstream(text("{}-{}.cubin", stem, target), std::ios::binary) << code;
  return result;
}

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
  const int target = std::atoi(std::strstr(options[0], "sm_") + 3);
  compilation.image = text("{}{}\n{}", kImageStart, target, compilation.source);
  return compile_for(compilation, target, count, options);
}

EXPORT NvrtcResult nvrtcGetProgramLogSize(Handle program, size_t* size) {
  *size = own(program).log.size() + 1;
  return NvrtcResult::kSuccess;
}
EXPORT NvrtcResult nvrtcGetProgramLog(Handle program, char* log) {
  std::memcpy(log, own(program).log.c_str(), own(program).log.size() + 1);
  return NvrtcResult::kSuccess;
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
