// Checks onnxruntime's tables, enums and structs. The macros of the tables name each type as the
// header does, so outside our namespace they give the header's own types, and the check is exact.

#if __has_include(<onnxruntime_c_api.h>)

#include <onnxruntime_c_api.h>

#include "base/system/log.h"
#include "ort_api/abi/element_types.h"
#include "ort_api/abi/plug_in_types.h"
#include "ort_api/abi/tables.h"
#include "same.h"

namespace ours = onward::ort;
using ours::OrtChar;
using ours::OrtTaskFunction;

static_assert(std::is_same_v<OrtChar, ORTCHAR_T>);
static_assert(ours::kDeclaredVersion == ORT_API_VERSION);

#define SAME_SLOT(Result, name, ...)                                                     \
  static_assert(std::is_same_v<Result (*)(__VA_ARGS__), Plain<decltype(Theirs::name)>>); \
  SAME_FIELD(Ours, name, Theirs, name)
#define SAME_TABLE(Table, LIST)                             \
  namespace of_##Table {                                    \
    using Ours = ours::Table;                               \
    using Theirs = ::Table;                                 \
    static_assert(offsetof(Ours, later) == sizeof(Theirs)); \
    LIST(SAME_SLOT)                                         \
  }

template <class R, class... Args>
auto without_noexcept(R (*function)(Args...)) -> decltype(function);
template <class Function>
using Plain = decltype(without_noexcept(Function()));

SAME_TABLE(OrtApi, ONWARD_ORT_API)
SAME_TABLE(OrtModelEditorApi, ONWARD_ORT_MODEL_EDITOR_API)
SAME_TABLE(OrtCompileApi, ONWARD_ORT_COMPILE_API)
SAME_TABLE(OrtInteropApi, ONWARD_ORT_INTEROP_API)
SAME_TABLE(OrtEpApi, ONWARD_ORT_EP_API)

#define SAME_NAME(name) \
  SAME_NUMBER(ours::name, ::name) static_assert(sizeof(ours::name) == sizeof(::name));
SAME_NAME(ONNX_TYPE_UNKNOWN)
SAME_NAME(ONNX_TYPE_TENSOR)
SAME_NAME(ONNX_TYPE_SEQUENCE)
SAME_NAME(ONNX_TYPE_MAP)
SAME_NAME(ONNX_TYPE_SPARSETENSOR)
SAME_NAME(ONNX_TYPE_OPTIONAL)
SAME_NAME(ORT_OK)
SAME_NAME(ORT_FAIL)
SAME_NAME(ORT_INVALID_ARGUMENT)
SAME_NAME(ORT_NO_SUCHFILE)
SAME_NAME(ORT_RUNTIME_EXCEPTION)
SAME_NAME(ORT_INVALID_PROTOBUF)
SAME_NAME(ORT_NOT_IMPLEMENTED)
SAME_NAME(ORT_INVALID_GRAPH)
SAME_NAME(ORT_MODEL_LOAD_CANCELED)
SAME_NAME(ORT_NOT_FOUND)
SAME_NAME(ORT_OP_ATTR_UNDEFINED)
SAME_NAME(ORT_OP_ATTR_INT)
SAME_NAME(ORT_OP_ATTR_INTS)
SAME_NAME(ORT_OP_ATTR_FLOAT)
SAME_NAME(ORT_OP_ATTR_FLOATS)
SAME_NAME(ORT_OP_ATTR_STRING)
SAME_NAME(ORT_OP_ATTR_STRINGS)
SAME_NAME(ORT_OP_ATTR_TENSOR)
SAME_NAME(ORT_DISABLE_ALL)
SAME_NAME(ORT_ENABLE_BASIC)
SAME_NAME(ORT_ENABLE_EXTENDED)
SAME_NAME(ORT_ENABLE_LAYOUT)
SAME_NAME(ORT_ENABLE_ALL)
SAME_NAME(ORT_SEQUENTIAL)
SAME_NAME(ORT_PARALLEL)
SAME_NAME(OrtDeviceAllocator)
SAME_NAME(OrtReadOnlyAllocator)
SAME_NAME(OrtMemTypeCPUInput)
SAME_NAME(OrtMemTypeCPUOutput)
SAME_NAME(OrtMemTypeDefault)
SAME_NAME(OrtDeviceMemoryType_DEFAULT)
SAME_NAME(OrtDeviceMemoryType_HOST_ACCESSIBLE)
SAME_NAME(OrtMemoryInfoDeviceType_CPU)
SAME_NAME(OrtMemoryInfoDeviceType_GPU)
SAME_NAME(OrtMemoryInfoDeviceType_NPU)
SAME_NAME(OrtHardwareDeviceType_CPU)
SAME_NAME(OrtHardwareDeviceType_GPU)
SAME_NAME(OrtHardwareDeviceType_NPU)
SAME_NAME(OrtExecutionProviderDevicePolicy_DEFAULT)
SAME_NAME(OrtExecutionProviderDevicePolicy_PREFER_CPU)
SAME_NAME(OrtExecutionProviderDevicePolicy_PREFER_NPU)
SAME_NAME(OrtExecutionProviderDevicePolicy_PREFER_GPU)
SAME_NAME(OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE)
SAME_NAME(OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY)
SAME_NAME(OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER)
SAME_NAME(INPUT_OUTPUT_REQUIRED)
SAME_NAME(INPUT_OUTPUT_OPTIONAL)
SAME_NAME(INPUT_OUTPUT_VARIADIC)

SAME_NUMBER(onward::Severity::kVerbose, ORT_LOGGING_LEVEL_VERBOSE)
SAME_NUMBER(onward::Severity::kInfo, ORT_LOGGING_LEVEL_INFO)
SAME_NUMBER(onward::Severity::kWarning, ORT_LOGGING_LEVEL_WARNING)
SAME_NUMBER(onward::Severity::kError, ORT_LOGGING_LEVEL_ERROR)
SAME_NUMBER(onward::Severity::kFatal, ORT_LOGGING_LEVEL_FATAL)

#define SAME_TYPE(own, name) \
  SAME_NUMBER(ours::number_of(onward::DType::own), ONNX_TENSOR_ELEMENT_DATA_TYPE_##name)
SAME_TYPE(kUndefined, UNDEFINED)
SAME_TYPE(kFloat32, FLOAT)
SAME_TYPE(kUInt8, UINT8)
SAME_TYPE(kInt8, INT8)
SAME_TYPE(kUInt16, UINT16)
SAME_TYPE(kInt16, INT16)
SAME_TYPE(kInt32, INT32)
SAME_TYPE(kInt64, INT64)
SAME_TYPE(kString, STRING)
SAME_TYPE(kBool, BOOL)
SAME_TYPE(kFloat16, FLOAT16)
SAME_TYPE(kFloat64, DOUBLE)
SAME_TYPE(kUInt32, UINT32)
SAME_TYPE(kUInt64, UINT64)
SAME_TYPE(kComplex64, COMPLEX64)
SAME_TYPE(kComplex128, COMPLEX128)
SAME_TYPE(kBFloat16, BFLOAT16)
SAME_TYPE(kFloat8E4M3FN, FLOAT8E4M3FN)
SAME_TYPE(kFloat8E4M3FNUZ, FLOAT8E4M3FNUZ)
SAME_TYPE(kFloat8E5M2, FLOAT8E5M2)
SAME_TYPE(kFloat8E5M2FNUZ, FLOAT8E5M2FNUZ)
SAME_TYPE(kUInt4, UINT4)
SAME_TYPE(kInt4, INT4)
SAME_TYPE(kFloat4E2M1, FLOAT4E2M1)
SAME_TYPE(kUInt2, UINT2)
SAME_TYPE(kInt2, INT2)

/// Returns whether two fields have one size, and if they are functions, as many parameters of the
/// same sizes.
template <class A, class B>
constexpr bool kIsSameMember = sizeof(A) == sizeof(B);  // NOLINT(bugprone-sizeof-expression)
template <class R, class... As, class B>
constexpr bool kIsSameMember<R (*)(As...), B> = [] {
  return []<class S, class... Bs>(S (*)(Bs...)) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    return std::is_void_v<R> == std::is_void_v<S> && ((sizeof(As) == sizeof(Bs)) && ...);
  }(B());
}();

#define SAME_MEMBER(Struct, name)                \
  SAME_FIELD(ours::Struct, name, ::Struct, name) \
  static_assert(kIsSameMember<decltype(ours::Struct::name), decltype(::Struct::name)>);
SAME_MEMBER(OrtApiBase, GetApi)
SAME_MEMBER(OrtApiBase, GetVersionString)
SAME_MEMBER(OrtAllocator, version)
SAME_MEMBER(OrtAllocator, Alloc)
SAME_MEMBER(OrtAllocator, Free)
SAME_MEMBER(OrtAllocator, Info)
SAME_MEMBER(OrtAllocator, Reserve)
SAME_MEMBER(OrtAllocator, GetStats)
SAME_MEMBER(OrtAllocator, AllocOnStream)
SAME_MEMBER(OrtAllocator, Shrink)
SAME_MEMBER(OrtCustomOp, version)
SAME_MEMBER(OrtCustomOp, CreateKernel)
SAME_MEMBER(OrtCustomOp, GetName)
SAME_MEMBER(OrtCustomOp, GetExecutionProviderType)
SAME_MEMBER(OrtCustomOp, GetInputType)
SAME_MEMBER(OrtCustomOp, GetInputTypeCount)
SAME_MEMBER(OrtCustomOp, GetOutputType)
SAME_MEMBER(OrtCustomOp, GetOutputTypeCount)
SAME_MEMBER(OrtCustomOp, KernelCompute)
SAME_MEMBER(OrtCustomOp, KernelDestroy)
SAME_MEMBER(OrtCustomOp, GetInputCharacteristic)
SAME_MEMBER(OrtCustomOp, GetOutputCharacteristic)
SAME_MEMBER(OrtCustomOp, GetInputMemoryType)
SAME_MEMBER(OrtCustomOp, GetVariadicInputMinArity)
SAME_MEMBER(OrtCustomOp, GetVariadicInputHomogeneity)
SAME_MEMBER(OrtCustomOp, GetVariadicOutputMinArity)
SAME_MEMBER(OrtCustomOp, GetVariadicOutputHomogeneity)
SAME_MEMBER(OrtCustomOp, CreateKernelV2)
SAME_MEMBER(OrtCustomOp, KernelComputeV2)
SAME_MEMBER(OrtCustomOp, InferOutputShapeFn)
SAME_MEMBER(OrtCustomOp, GetStartVersion)
SAME_MEMBER(OrtCUDAProviderOptions, device_id)
SAME_MEMBER(OrtCUDAProviderOptions, cudnn_conv_algo_search)
SAME_MEMBER(OrtCUDAProviderOptions, gpu_mem_limit)
SAME_MEMBER(OrtCUDAProviderOptions, arena_extend_strategy)
SAME_MEMBER(OrtCUDAProviderOptions, do_copy_in_default_stream)
SAME_MEMBER(OrtCUDAProviderOptions, has_user_compute_stream)
SAME_MEMBER(OrtCUDAProviderOptions, user_compute_stream)
SAME_MEMBER(OrtEnvCreationOptions, version)
SAME_MEMBER(OrtEnvCreationOptions, logging_severity_level)
SAME_MEMBER(OrtEnvCreationOptions, log_id)
SAME_MEMBER(OrtEnvCreationOptions, custom_logging_function)
SAME_MEMBER(OrtEnvCreationOptions, custom_logging_param)
SAME_MEMBER(OrtEnvCreationOptions, threading_options)
SAME_MEMBER(OrtEnvCreationOptions, config_entries)
SAME_MEMBER(OrtDataTransferImpl, ort_version_supported)
SAME_MEMBER(OrtDataTransferImpl, Release)
SAME_MEMBER(OrtDataTransferImpl, CanCopy)
SAME_MEMBER(OrtDataTransferImpl, CopyTensors)
SAME_MEMBER(OrtNodeFusionOptions, ort_version_supported)
SAME_MEMBER(OrtNodeFusionOptions, drop_constant_initializers)
SAME_MEMBER(OrtNodeComputeInfo, ort_version_supported)
SAME_MEMBER(OrtNodeComputeInfo, CreateState)
SAME_MEMBER(OrtNodeComputeInfo, Compute)
SAME_MEMBER(OrtNodeComputeInfo, ReleaseState)
SAME_MEMBER(OrtKernelImpl, ort_version_supported)
SAME_MEMBER(OrtKernelImpl, flags)
SAME_MEMBER(OrtKernelImpl, Compute)
SAME_MEMBER(OrtKernelImpl, Release)
SAME_MEMBER(OrtKernelImpl, PrePackWeight)
SAME_MEMBER(OrtEp, ort_version_supported)
SAME_MEMBER(OrtEp, GetName)
SAME_MEMBER(OrtEp, GetCapability)
SAME_MEMBER(OrtEp, Compile)
SAME_MEMBER(OrtEp, ReleaseNodeComputeInfos)
SAME_MEMBER(OrtEp, GetPreferredDataLayout)
SAME_MEMBER(OrtEp, ShouldConvertDataLayoutForOp)
SAME_MEMBER(OrtEp, SetDynamicOptions)
SAME_MEMBER(OrtEp, OnRunStart)
SAME_MEMBER(OrtEp, OnRunEnd)
SAME_MEMBER(OrtEp, CreateAllocator)
SAME_MEMBER(OrtEp, CreateSyncStreamForDevice)
SAME_MEMBER(OrtEp, GetCompiledModelCompatibilityInfo)
SAME_MEMBER(OrtEp, GetKernelRegistry)
SAME_MEMBER(OrtEp, IsConcurrentRunSupported)
SAME_MEMBER(OrtEp, Sync)
SAME_MEMBER(OrtEpFactory, ort_version_supported)
SAME_MEMBER(OrtEpFactory, GetName)
SAME_MEMBER(OrtEpFactory, GetVendor)
SAME_MEMBER(OrtEpFactory, GetSupportedDevices)
SAME_MEMBER(OrtEpFactory, CreateEp)
SAME_MEMBER(OrtEpFactory, ReleaseEp)
SAME_MEMBER(OrtEpFactory, GetVendorId)
SAME_MEMBER(OrtEpFactory, GetVersion)
SAME_MEMBER(OrtEpFactory, ValidateCompiledModelCompatibilityInfo)
SAME_MEMBER(OrtEpFactory, CreateAllocator)
SAME_MEMBER(OrtEpFactory, ReleaseAllocator)
SAME_MEMBER(OrtEpFactory, CreateDataTransfer)

#endif
