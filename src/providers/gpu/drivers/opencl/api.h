// The parts of OpenCL 1.2 and of CLBlast that are used. tests/declarations/gpu.cpp checks them
// against the real headers.
#pragma once

#include "base/error.h"
#include "base/function_ref.h"
#include "base/system/shared_library.h"

namespace onward::gpu::opencl {

/// A Handle is a platform, device, context, queue, buffer, program, kernel or event.
using Handle = void*;

enum Status : int32_t {
  kSuccess = 0,
  kDeviceNotFound = -1,
  kAllocationFailure = -4,
  kOutOfResources = -5,
  kOutOfHostMemory = -6,
  kPlatformNotFound = -1001,
};

enum Query : uint32_t {
  kPlatformName = 0x0902,
  kDeviceType = 0x1000,
  kComputeUnits = 0x1002,
  kMaxGroupSize = 0x1004,
  kMaxAllocation = 0x1010,
  kSingleConfig = 0x101B,
  kGlobalMemory = 0x101F,
  kLocalMemory = 0x1023,
  kIsLittleEndian = 0x1026,
  kHasCompiler = 0x1028,
  kDeviceName = 0x102B,
  kDeviceProfile = 0x102E,
  kDeviceVersion = 0x102F,
  kDeviceExtensions = 0x1030,
  kBufferSize = 0x1102,
  kBufferContext = 0x1106,
  kBuildLog = 0x1183,
  kKernelGroupSize = 0x11B0,
};

constexpr uint64_t kCpuType = 1 << 1;
constexpr uint64_t kAnyType = 0xFFFFFFFF;
constexpr uint64_t kReadWrite = 1 << 0;
constexpr uint64_t kRoundsDivideAndSqrt = 1 << 7;

constexpr int32_t kRowMajor = 101;
constexpr int32_t kAsItIs = 111;
constexpr int32_t kTransposed = 112;

// clang-format off
#define ONWARD_OPENCL_FUNCTIONS(X) \
  X(Status, clGetPlatformIDs, uint32_t, Handle*, uint32_t*) \
  X(Status, clGetPlatformInfo, Handle, Query, size_t, void*, size_t*) \
  X(Status, clGetDeviceIDs, Handle, uint64_t, uint32_t, Handle*, uint32_t*) \
  X(Status, clGetDeviceInfo, Handle, Query, size_t, void*, size_t*) \
  X(Handle, clCreateContext, const intptr_t*, uint32_t, const Handle*, void*, void*, Status*) \
  X(Handle, clCreateCommandQueue, Handle, Handle, uint64_t, Status*) \
  X(Status, clReleaseCommandQueue, Handle) \
  X(Handle, clCreateBuffer, Handle, uint64_t, size_t, void*, Status*) \
  X(Status, clGetMemObjectInfo, Handle, Query, size_t, void*, size_t*) \
  X(Status, clReleaseMemObject, Handle) \
  X(Handle, clCreateProgramWithSource, Handle, uint32_t, const char**, const size_t*, Status*) \
  X(Status, clBuildProgram, Handle, uint32_t, const Handle*, const char*, void*, void*) \
  X(Status, clGetProgramBuildInfo, Handle, Handle, Query, size_t, void*, size_t*) \
  X(Status, clReleaseProgram, Handle) \
  X(Handle, clCreateKernel, Handle, const char*, Status*) \
  X(Status, clGetKernelWorkGroupInfo, Handle, Handle, Query, size_t, void*, size_t*) \
  X(Status, clReleaseKernel, Handle) \
  X(Status, clSetKernelArg, Handle, uint32_t, size_t, const void*) \
  X(Status, clEnqueueNDRangeKernel, Handle, Handle, uint32_t, const size_t*, const size_t*, \
    const size_t*, uint32_t, const Handle*, Handle*) \
  X(Status, clEnqueueReadBuffer, Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, \
    const Handle*, Handle*) \
  X(Status, clEnqueueWriteBuffer, Handle, Handle, uint32_t, size_t, size_t, const void*, uint32_t, \
    const Handle*, Handle*) \
  X(Status, clFinish, Handle)

// Each matrix is a buffer, an offset, a leading dimension and, in a batch, a stride.
#define ONWARD_CLBLAST_FUNCTIONS(X) \
  X(Status, CLBlastSgemm, int32_t, int32_t, int32_t, size_t, size_t, size_t, float, \
    Handle, size_t, size_t, Handle, size_t, size_t, float, Handle, size_t, size_t, Handle*, Handle*) \
  X(Status, CLBlastSgemmStridedBatched, int32_t, int32_t, int32_t, size_t, size_t, size_t, float, \
    Handle, size_t, size_t, size_t, Handle, size_t, size_t, size_t, float, \
    Handle, size_t, size_t, size_t, size_t, Handle*, Handle*)
// clang-format on

struct Api {
  // These throw Unavailable, and return the library's path.
  std::string load_opencl();
  std::string load_clblast();

  /// Returns the text that an info function gives. `ask` takes its last three arguments.
  static std::string text_of(FunctionRef<Status(size_t, void*, size_t*)> ask);
  std::string device_text(Handle device, Query query) const;
  template <class T>
  T device_number(Handle device, Query query) const;

  ONWARD_OPENCL_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
  ONWARD_CLBLAST_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
};

/// Throws unless it is kSuccess. `what` names the call.
void check(Status status, std::string_view what);

template <class T>
T Api::device_number(Handle device, Query query) const {
  T number = {};
  check(clGetDeviceInfo(device, query, sizeof number, &number, nullptr), "clGetDeviceInfo");
  return number;
}

}  // namespace onward::gpu::opencl
