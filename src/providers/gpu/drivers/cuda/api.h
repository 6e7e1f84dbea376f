// The parts of the CUDA driver API, NVRTC, cuBLASLt, cuDNN and NCCL that are used. They are the
// same in CUDA 12 and 13. tests/declarations/gpu.cpp checks them against NVIDIA's headers.
#pragma once

#include <array>

#include "base/error.h"
#include "base/system/shared_library.h"
#include "providers/gpu/drivers/cuda/cudnn_names.h"

namespace onward::gpu::cuda {

/// A Handle is a context, stream, module, function, program, library handle or descriptor.
using Handle = void*;
/// A Pointer is an address in a device's memory.
using Pointer = uint64_t;

// ---- The driver

enum class Result : int32_t {
  kSuccess = 0,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kNotReady = 600,
};

/// After one of these, every call in the process fails. They are a contained error, an illegal
/// address, a timeout, an assertion, five faults of the hardware, a failed launch, a leak of tensor
/// memory, the end of an MPS client, and an external device's error.
inline constexpr std::array kStickyErrors = {226, 700, 702, 710, 714, 715, 716,
                                             717, 718, 719, 721, 810, 911};

enum class Attribute : int32_t { kMultiprocessors = 16, kMajor = 75, kMinor = 76 };

/// Such a stream waits for the legacy default stream, which PyTorch and CuPy use unless told not
/// to.
constexpr uint32_t kBlockingStream = 0;
constexpr uint32_t kNonBlockingStream = 1;
/// In this mode, a capture forbids other threads only to wait for the whole context.
constexpr int32_t kCaptureInThread = 1;
constexpr uint32_t kEventWithoutTiming = 2;
constexpr int32_t kPointerDevice = 9;
/// This attribute of a function is the most dynamic shared memory that a launch may ask for.
constexpr int32_t kMostSharedBytes = 8;

// clang-format off
#define ONWARD_CUDA_FUNCTIONS(X) \
  X(Result, cuInit, uint32_t) \
  X(Result, cuDriverGetVersion, int*) \
  X(Result, cuGetErrorName, Result, const char**) \
  X(Result, cuDeviceGetCount, int*) \
  X(Result, cuDeviceGet, int*, int) \
  X(Result, cuDeviceGetName, char*, int, int) \
  X(Result, cuDeviceGetAttribute, int*, Attribute, int) \
  X(Result, cuDeviceTotalMem_v2, size_t*, int) \
  X(Result, cuDevicePrimaryCtxRetain, Handle*, int) \
  X(Result, cuCtxPushCurrent_v2, Handle) \
  X(Result, cuCtxPopCurrent_v2, Handle*) \
  X(Result, cuCtxSynchronize) \
  X(Result, cuMemAlloc_v2, Pointer*, size_t) \
  X(Result, cuMemFree_v2, Pointer) \
  X(Result, cuMemHostAlloc, void**, size_t, uint32_t) \
  X(Result, cuMemFreeHost, void*) \
  X(Result, cuPointerGetAttribute, void*, int32_t, Pointer) \
  X(Result, cuMemcpyHtoDAsync_v2, Pointer, const void*, size_t, Handle) \
  X(Result, cuMemcpyDtoHAsync_v2, void*, Pointer, size_t, Handle) \
  X(Result, cuStreamCreate, Handle*, uint32_t) \
  X(Result, cuStreamQuery, Handle) \
  X(Result, cuStreamSynchronize, Handle) \
  X(Result, cuStreamDestroy_v2, Handle) \
  X(Result, cuStreamBeginCapture_v2, Handle, int32_t) \
  X(Result, cuStreamEndCapture, Handle, Handle*) \
  X(Result, cuGraphInstantiateWithFlags, Handle*, Handle, uint64_t) \
  X(Result, cuGraphLaunch, Handle, Handle) \
  X(Result, cuGraphDestroy, Handle) \
  X(Result, cuGraphExecDestroy, Handle) \
  X(Result, cuEventCreate, Handle*, uint32_t) \
  X(Result, cuEventRecord, Handle, Handle) \
  X(Result, cuEventSynchronize, Handle) \
  X(Result, cuEventDestroy_v2, Handle) \
  X(Result, cuModuleLoadData, Handle*, const void*) \
  X(Result, cuModuleGetFunction, Handle*, Handle, const char*) \
  X(Result, cuFuncSetAttribute, Handle, int32_t, int) \
  X(Result, cuLaunchKernel, Handle, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, \
    uint32_t, Handle, void**, void**)
// clang-format on

// ---- NVRTC

enum class NvrtcResult : int32_t { kSuccess = 0 };

// clang-format off
#define ONWARD_NVRTC_FUNCTIONS(X) \
  X(NvrtcResult, nvrtcVersion, int*, int*) \
  X(const char*, nvrtcGetErrorString, NvrtcResult) \
  X(NvrtcResult, nvrtcGetNumSupportedArchs, int*) \
  X(NvrtcResult, nvrtcGetSupportedArchs, int*) \
  X(NvrtcResult, nvrtcCreateProgram, Handle*, const char*, const char*, int, const char* const*, \
    const char* const*) \
  X(NvrtcResult, nvrtcDestroyProgram, Handle*) \
  X(NvrtcResult, nvrtcCompileProgram, Handle, int, const char* const*) \
  X(NvrtcResult, nvrtcGetProgramLogSize, Handle, size_t*) \
  X(NvrtcResult, nvrtcGetProgramLog, Handle, char*) \
  X(NvrtcResult, nvrtcGetCUBINSize, Handle, size_t*) \
  X(NvrtcResult, nvrtcGetCUBIN, Handle, char*)
// clang-format on

// ---- cuBLASLt

enum class BlasStatus : int32_t { kSuccess = 0 };
enum class BlasType : int32_t {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kInt8 = 3,
  kInt32 = 10,
  kBFloat16 = 14
};
enum class BlasCompute : int32_t {
  kFloat32 = 68,
  kBFloat16 = 75,
  kTf32 = 77,
  kFloat64 = 70,
  kInt32 = 72
};

enum class ProductSetting : int32_t {
  kTransposeA = 3,  ///< This and the next take an int32_t, which is 1 to transpose.
  kTransposeB = 4,
  kEpilogue = 7,  ///< Its value is a uint32_t, made of the bits below.
  kBias = 8,      ///< A pointer.
};
/// The GELU is the approximation with tanh. kNoEpilogue is not combined with the others.
constexpr uint32_t kNoEpilogue = 1;
constexpr uint32_t kReluEpilogue = 2;
constexpr uint32_t kBiasEpilogue = 4;
constexpr uint32_t kGeluEpilogue = 32;
enum class LayoutSetting : int32_t {
  kBatchCount = 5,   ///< Its value is an int32_t.
  kBatchStride = 6,  ///< An int64_t, in elements.
};
/// The first takes a uint64_t, and the others a uint32_t.
enum class Preference : int32_t {
  kMaxWorkspace = 1,
  kReductions = 3,
  kAlignmentA = 5,
  kAlignmentB = 6,
  kAlignmentC = 7,
  kAlignmentD = 8,
};
/// Partial sums are kept in the compute type, and added in a fixed order.
constexpr uint32_t kReduceInComputeType = 2;

struct BlasAlgorithm {
  uint64_t data[8];
};

struct BlasChoice {
  BlasAlgorithm algorithm;
  size_t workspace_bytes;
  BlasStatus status;
  float waves;
  int reserved[4];
};

// clang-format off
#define ONWARD_CUBLAS_FUNCTIONS(X) \
  X(BlasStatus, cublasLtCreate, Handle*) \
  X(const char*, cublasLtGetStatusName, BlasStatus) \
  X(BlasStatus, cublasLtMatmulDescCreate, Handle*, BlasCompute, BlasType) \
  X(BlasStatus, cublasLtMatmulDescSetAttribute, Handle, ProductSetting, const void*, size_t) \
  X(BlasStatus, cublasLtMatmulDescDestroy, Handle) \
  X(BlasStatus, cublasLtMatrixLayoutCreate, Handle*, BlasType, uint64_t, uint64_t, int64_t) \
  X(BlasStatus, cublasLtMatrixLayoutSetAttribute, Handle, LayoutSetting, const void*, size_t) \
  X(BlasStatus, cublasLtMatrixLayoutDestroy, Handle) \
  X(BlasStatus, cublasLtMatmulPreferenceCreate, Handle*) \
  X(BlasStatus, cublasLtMatmulPreferenceSetAttribute, Handle, Preference, const void*, size_t) \
  X(BlasStatus, cublasLtMatmulPreferenceDestroy, Handle) \
  X(BlasStatus, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, \
    Handle, int, BlasChoice*, int*) \
  X(BlasStatus, cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, \
    Handle, const void*, const void*, Handle, void*, Handle, const BlasAlgorithm*, void*, size_t, \
    Handle)
// clang-format on

// ---- cuDNN

enum class DnnStatus : int32_t { kSuccess = 0 };

// clang-format off
#define ONWARD_CUDNN_FUNCTIONS(X) \
  X(size_t, cudnnGetVersion) \
  X(size_t, cudnnGetCudartVersion) \
  X(DnnStatus, cudnnCreate, Handle*) \
  X(DnnStatus, cudnnDestroy, Handle) \
  X(DnnStatus, cudnnSetStream, Handle, Handle) \
  X(const char*, cudnnGetErrorString, DnnStatus) \
  X(DnnStatus, cudnnBackendCreateDescriptor, dnn::Kind, Handle*) \
  X(DnnStatus, cudnnBackendDestroyDescriptor, Handle) \
  X(DnnStatus, cudnnBackendSetAttribute, Handle, dnn::Name, dnn::Type, int64_t, const void*) \
  X(DnnStatus, cudnnBackendGetAttribute, Handle, dnn::Name, dnn::Type, int64_t, int64_t*, void*) \
  X(DnnStatus, cudnnBackendFinalize, Handle) \
  X(DnnStatus, cudnnBackendExecute, Handle, Handle, Handle)
// clang-format on

// ---- NCCL

enum class NcclResult : int32_t { kSuccess = 0 };
enum class NcclType : int32_t { kFloat32 = 7, kFloat64 = 8 };
constexpr int32_t kNcclSum = 0;

struct NcclKey {
  char bytes[128];
};

// clang-format off
#define ONWARD_NCCL_FUNCTIONS(X) \
  X(const char*, ncclGetErrorString, NcclResult) \
  X(NcclResult, ncclGetUniqueId, NcclKey*) \
  X(NcclResult, ncclCommInitRank, Handle*, int, NcclKey, int) \
  X(NcclResult, ncclCommAbort, Handle) \
  X(NcclResult, ncclCommGetAsyncError, Handle, NcclResult*) \
  X(NcclResult, ncclAllReduce, const void*, void*, size_t, NcclType, int32_t, Handle, Handle) \
  X(NcclResult, ncclReduceScatter, const void*, void*, size_t, NcclType, int32_t, Handle, Handle) \
  X(NcclResult, ncclAllGather, const void*, void*, size_t, NcclType, Handle, Handle)
// clang-format on

/// NCCL is kept apart from the other libraries, since only training on several GPUs loads it.
struct NcclApi {
  /// Throws Unavailable.
  NcclApi();

  void check(NcclResult result, std::string_view what) const;

  ONWARD_NCCL_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
};

struct Api {
  // These throw Unavailable, and return the library's path. `major` is CUDA's version.
  std::string load_driver();
  std::string load_nvrtc(int major);
  std::string load_cublas(int major);
  std::string load_cudnn(int major);

  std::string name_of(Result result) const;
  // These throw unless the result is a success. `what` names the call.
  void check(Result result, std::string_view what) const;
  void check(NvrtcResult result, std::string_view what) const;
  void check(BlasStatus status, std::string_view what) const;
  void check(DnnStatus status, std::string_view what) const;

  ONWARD_CUDA_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
  ONWARD_NVRTC_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
  ONWARD_CUBLAS_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
  ONWARD_CUDNN_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
};

/// Calls a function of `api`, and checks its result.
#define ONWARD_CUDA_CALL(api, function, ...) (api).check((api).function(__VA_ARGS__), #function)

/// Returns how to get the libraries for that version of CUDA. No index has Onward itself, so this
/// names the packages of its extra.
std::string how_to_install(int major);

}  // namespace onward::gpu::cuda
