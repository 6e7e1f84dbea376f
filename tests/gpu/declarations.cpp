// Checks our declarations of vendors' APIs against their own headers. It is only compiled, with
// CHECK_CUDA or CHECK_OPENCL defined.

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "providers/gpu/cuda/api.h"
#include "providers/gpu/opencl/api.h"

namespace {

/// Whether the two are passed alike, as is what they point to, unless one side calls that void.
template <class A, class B>
constexpr bool is_alike() {
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using ToA = std::remove_cv_t<std::remove_pointer_t<A>>;
    using ToB = std::remove_cv_t<std::remove_pointer_t<B>>;
    if constexpr (std::is_void_v<ToA> || std::is_void_v<ToB>) {
      return true;
    } else {
      return is_alike<ToA, ToB>();
    }
  } else {
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class Ours, class Theirs>
constexpr bool kIsSameFunction = false;
template <class R, class... As, class S, class... Bs>
requires(sizeof...(As) ==
         sizeof...(Bs)) constexpr bool kIsSameFunction<R (*)(As...), S (*)(Bs...)> =
    is_alike<R, S>() && (is_alike<As, Bs>() && ...);

static_assert(kIsSameFunction<int (*)(void*, long*), unsigned (*)(char*, unsigned long*)>);
static_assert(!kIsSameFunction<int (*)(int*), int (*)(long long*)>);
static_assert(!kIsSameFunction<int (*)(int), int (*)(int, int)>);

}  // namespace

#define EXPANDED(name) #name
// A name that a header redefines, as with _v2, would bind an outdated function.
#define SAME_FUNCTION(Result, name, ...)                                      \
  static_assert(kIsSameFunction<Result (*)(__VA_ARGS__), decltype(&::name)>); \
  static_assert(std::string_view(#name) == EXPANDED(name));
#define SAME_NUMBER(ours, theirs) \
  static_assert(static_cast<int64_t>(ours) == static_cast<int64_t>(theirs));
#define SAME_FIELD(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs));

#ifdef CHECK_CUDA
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

namespace onward::gpu::cuda {

ONWARD_CUDA_FUNCTIONS(SAME_FUNCTION)
ONWARD_NVRTC_FUNCTIONS(SAME_FUNCTION)
ONWARD_CUBLAS_FUNCTIONS(SAME_FUNCTION)
ONWARD_CUDNN_FUNCTIONS(SAME_FUNCTION)

SAME_NUMBER(Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY)
SAME_NUMBER(Result::kNoDevice, CUDA_ERROR_NO_DEVICE)
SAME_NUMBER(Result::kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS)
SAME_NUMBER(Result::kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED)
SAME_NUMBER(Attribute::kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
SAME_NUMBER(Attribute::kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
SAME_NUMBER(Attribute::kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
SAME_NUMBER(kBlockingStream, CU_STREAM_DEFAULT)
SAME_NUMBER(kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
SAME_NUMBER(BlasType::kFloat32, CUDA_R_32F)
SAME_NUMBER(BlasType::kFloat64, CUDA_R_64F)
SAME_NUMBER(BlasType::kFloat16, CUDA_R_16F)
SAME_NUMBER(BlasType::kBFloat16, CUDA_R_16BF)
SAME_NUMBER(BlasCompute::kFloat32, CUBLAS_COMPUTE_32F)
SAME_NUMBER(BlasCompute::kBFloat16, CUBLAS_COMPUTE_32F_FAST_16BF)
SAME_NUMBER(BlasCompute::kTf32, CUBLAS_COMPUTE_32F_FAST_TF32)
SAME_NUMBER(BlasCompute::kFloat64, CUBLAS_COMPUTE_64F)
SAME_NUMBER(1, CUBLAS_OP_T)
SAME_NUMBER(ProductSetting::kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA)
SAME_NUMBER(ProductSetting::kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB)
SAME_NUMBER(LayoutSetting::kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
SAME_NUMBER(LayoutSetting::kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
SAME_NUMBER(Preference::kMaxWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
SAME_NUMBER(Preference::kReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
SAME_NUMBER(Preference::kAlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)
SAME_NUMBER(Preference::kAlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)
SAME_NUMBER(Preference::kAlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)
SAME_NUMBER(Preference::kAlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
SAME_NUMBER(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
SAME_NUMBER(DnnType::kFloat32, CUDNN_DATA_FLOAT)
SAME_NUMBER(DnnType::kFloat64, CUDNN_DATA_DOUBLE)
SAME_NUMBER(DnnType::kFloat16, CUDNN_DATA_HALF)
SAME_NUMBER(DnnType::kBFloat16, CUDNN_DATA_BFLOAT16)
SAME_NUMBER(DnnMath::kDefault, CUDNN_DEFAULT_MATH)
SAME_NUMBER(DnnMath::kTensorCores, CUDNN_TENSOR_OP_MATH)
SAME_NUMBER(DnnMath::kFma, CUDNN_FMA_MATH)
SAME_NUMBER(DnnAlgorithm::kGemm, CUDNN_CONVOLUTION_FWD_ALGO_GEMM)
SAME_NUMBER(DnnAlgorithm::kWinograd, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD)
SAME_NUMBER(DnnAlgorithm::kCount, CUDNN_CONVOLUTION_FWD_ALGO_COUNT)
SAME_NUMBER(kChannelsFirst, CUDNN_TENSOR_NCHW)
SAME_NUMBER(kCrossCorrelation, CUDNN_CROSS_CORRELATION)
SAME_NUMBER(kDeterministic, CUDNN_DETERMINISTIC)

SAME_FIELD(BlasChoice, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize)
SAME_FIELD(BlasChoice, status, cublasLtMatmulHeuristicResult_t, state)
SAME_FIELD(DnnChoice, status, cudnnConvolutionFwdAlgoPerf_t, status)
SAME_FIELD(DnnChoice, determinism, cudnnConvolutionFwdAlgoPerf_t, determinism)

}  // namespace onward::gpu::cuda
#endif

#ifdef CHECK_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <clblast_c.h>

namespace onward::gpu::opencl {

ONWARD_OPENCL_FUNCTIONS(SAME_FUNCTION)
ONWARD_CLBLAST_FUNCTIONS(SAME_FUNCTION)

SAME_NUMBER(kDeviceNotFound, CL_DEVICE_NOT_FOUND)
SAME_NUMBER(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE)
SAME_NUMBER(kOutOfResources, CL_OUT_OF_RESOURCES)
SAME_NUMBER(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY)
SAME_NUMBER(kPlatformNotFound, CL_PLATFORM_NOT_FOUND_KHR)
SAME_NUMBER(kPlatformName, CL_PLATFORM_NAME)
SAME_NUMBER(kDeviceType, CL_DEVICE_TYPE)
SAME_NUMBER(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS)
SAME_NUMBER(kMaxGroupSize, CL_DEVICE_MAX_WORK_GROUP_SIZE)
SAME_NUMBER(kMaxAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE)
SAME_NUMBER(kSingleConfig, CL_DEVICE_SINGLE_FP_CONFIG)
SAME_NUMBER(kGlobalMemory, CL_DEVICE_GLOBAL_MEM_SIZE)
SAME_NUMBER(kLocalMemory, CL_DEVICE_LOCAL_MEM_SIZE)
SAME_NUMBER(kIsLittleEndian, CL_DEVICE_ENDIAN_LITTLE)
SAME_NUMBER(kHasCompiler, CL_DEVICE_COMPILER_AVAILABLE)
SAME_NUMBER(kDeviceName, CL_DEVICE_NAME)
SAME_NUMBER(kDeviceProfile, CL_DEVICE_PROFILE)
SAME_NUMBER(kDeviceVersion, CL_DEVICE_VERSION)
SAME_NUMBER(kDeviceExtensions, CL_DEVICE_EXTENSIONS)
SAME_NUMBER(kBufferSize, CL_MEM_SIZE)
SAME_NUMBER(kBufferContext, CL_MEM_CONTEXT)
SAME_NUMBER(kBuildLog, CL_PROGRAM_BUILD_LOG)
SAME_NUMBER(kCpuType, CL_DEVICE_TYPE_CPU)
SAME_NUMBER(kAnyType, CL_DEVICE_TYPE_ALL)
SAME_NUMBER(kReadWrite, CL_MEM_READ_WRITE)
SAME_NUMBER(kRoundsDivideAndSqrt, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
SAME_NUMBER(kRowMajor, CLBlastLayoutRowMajor)
SAME_NUMBER(kAsItIs, CLBlastTransposeNo)
SAME_NUMBER(kTransposed, CLBlastTransposeYes)

}  // namespace onward::gpu::opencl
#endif
