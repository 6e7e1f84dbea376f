#include "providers/gpu/drivers/opencl/api.h"

namespace onward::gpu::opencl {

std::string Api::load_opencl() {
  auto library = SharedLibrary::search(
      {.file = os::kIsWindows ? "OpenCL.dll" : "libOpenCL.so.1",
       .remedy = "install your GPU's OpenCL driver and the loader (on Debian or "
                 "Ubuntu: apt-get install ocl-icd-libopencl1)"});
  ONWARD_OPENCL_FUNCTIONS(ONWARD_BIND_FUNCTION)
  return library.path();
}

std::string Api::load_clblast() {
  auto library = SharedLibrary::search(
      {.file = os::kIsWindows ? "clblast.dll" : "libclblast.so.1",
       .remedy = "install CLBlast (on Debian or Ubuntu: apt-get install libclblast1)"});
  ONWARD_CLBLAST_FUNCTIONS(ONWARD_BIND_FUNCTION)
  return library.path();
}

std::string Api::text_of(FunctionRef<Status(size_t, void*, size_t*)> ask) {
  size_t size = 0;
  check(ask(0, nullptr, &size), "a query");
  std::string answer(size, '\0');
  check(ask(size, answer.data(), nullptr), "a query");
  return answer.substr(0, answer.find('\0'));
}

std::string Api::device_text(Handle device, Query query) const {
  return text_of([&](auto... rest) { return clGetDeviceInfo(device, query, rest...); });
}

void check(Status status, std::string_view what) {
  if (status == kSuccess) return;
  // Many drivers find memory for a buffer only when it is first used.
  if (status == kAllocationFailure || status == kOutOfHostMemory || status == kOutOfResources) {
    fail(
        ErrorCode::kFail,
        "out of memory or resources on the OpenCL device, in {} (error {}); use smaller inputs, or "
        "close other programs that use it",
        what, static_cast<int>(status));
  }
  fail(ErrorCode::kFail,
       "OpenCL's {} failed with error {}; update the driver, or use another provider", what,
       static_cast<int>(status));
}

}  // namespace onward::gpu::opencl
