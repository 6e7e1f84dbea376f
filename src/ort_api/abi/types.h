// The types that onnxruntime's C API shares with programs, under its own names. tests/declarations
// checks them against its headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace onward::ort {

/// Paths are wide on Windows.
using OrtChar = std::filesystem::path::value_type;

/// element_types.h has its values.
enum ONNXTensorElementDataType : int {};
/// It is numbered as Severity is.
enum OrtLoggingLevel : int {};

enum ONNXType : int {
  ONNX_TYPE_UNKNOWN = 0,
  ONNX_TYPE_TENSOR = 1,
  ONNX_TYPE_SEQUENCE = 2,
  ONNX_TYPE_MAP = 3,
  ONNX_TYPE_SPARSETENSOR = 5,
  ONNX_TYPE_OPTIONAL = 6,
};
enum OrtErrorCode : int {
  ORT_OK = 0,
  ORT_FAIL = 1,
  ORT_INVALID_ARGUMENT = 2,
  ORT_NO_SUCHFILE = 3,
  ORT_RUNTIME_EXCEPTION = 6,
  ORT_INVALID_PROTOBUF = 7,
  ORT_NOT_IMPLEMENTED = 9,
  ORT_INVALID_GRAPH = 10,
  ORT_MODEL_LOAD_CANCELED = 12,
  ORT_NOT_FOUND = 14,
};
enum OrtOpAttrType : int {
  ORT_OP_ATTR_UNDEFINED = 0,
  ORT_OP_ATTR_INT = 1,
  ORT_OP_ATTR_INTS = 2,
  ORT_OP_ATTR_FLOAT = 3,
  ORT_OP_ATTR_FLOATS = 4,
  ORT_OP_ATTR_STRING = 5,
  ORT_OP_ATTR_STRINGS = 6,
  ORT_OP_ATTR_TENSOR = 8,
};
enum GraphOptimizationLevel : int {
  ORT_DISABLE_ALL = 0,
  ORT_ENABLE_BASIC = 1,
  ORT_ENABLE_EXTENDED = 2,
  ORT_ENABLE_LAYOUT = 3,
  ORT_ENABLE_ALL = 99,
};
enum ExecutionMode : int { ORT_SEQUENTIAL = 0, ORT_PARALLEL = 1 };
enum OrtAllocatorType : int { OrtDeviceAllocator = 0, OrtReadOnlyAllocator = 2 };
enum OrtMemType : int { OrtMemTypeCPUInput = -2, OrtMemTypeCPUOutput = -1, OrtMemTypeDefault = 0 };
enum OrtDeviceMemoryType : int {
  OrtDeviceMemoryType_DEFAULT = 0,
  OrtDeviceMemoryType_HOST_ACCESSIBLE = 5,
};
enum OrtMemoryInfoDeviceType : int {
  OrtMemoryInfoDeviceType_CPU = 0,
  OrtMemoryInfoDeviceType_GPU = 1,
  OrtMemoryInfoDeviceType_NPU = 3,
};
enum OrtHardwareDeviceType : int {
  OrtHardwareDeviceType_CPU = 0,
  OrtHardwareDeviceType_GPU = 1,
  OrtHardwareDeviceType_NPU = 2,
};
enum OrtExecutionProviderDevicePolicy : int {
  OrtExecutionProviderDevicePolicy_DEFAULT = 0,
  OrtExecutionProviderDevicePolicy_PREFER_CPU = 1,
  OrtExecutionProviderDevicePolicy_PREFER_NPU = 2,
  OrtExecutionProviderDevicePolicy_PREFER_GPU = 3,
  OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE = 4,
  OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY = 5,
  OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER = 6,
};
enum OrtCustomOpInputOutputCharacteristic : int {
  INPUT_OUTPUT_REQUIRED = 0,
  INPUT_OUTPUT_OPTIONAL = 1,
  INPUT_OUTPUT_VARIADIC = 2,
};

// Onward reads no value of these.
enum OrtCompiledModelCompatibility : int;
enum OrtExternalMemoryHandleType : int;
enum OrtExternalSemaphoreType : int;
enum OrtLanguageProjection : int;
enum OrtProfilingEventCategory : int;
enum OrtSparseFormat : int;
enum OrtSparseIndicesFormat : int;

// Programs see only pointers to these. Those that Onward serves are defined where they are served.
struct OrtApi;
struct OrtArenaCfg;
struct OrtCANNProviderOptions;
struct OrtCUDAProviderOptionsV2;
struct OrtCompileApi;
struct OrtCustomOpDomain;
struct OrtDataType;
struct OrtDeviceEpIncompatibilityDetails;
struct OrtDnnlProviderOptions;
struct OrtEnv;
struct OrtEp;
struct OrtEpApi;
struct OrtEpAssignedNode;
struct OrtEpAssignedSubgraph;
struct OrtEpDevice;
struct OrtEpFactory;
struct OrtEpGraphSupportInfo;
struct OrtExternalInitializerInfo;
struct OrtExternalMemoryDescriptor;
struct OrtExternalMemoryHandle;
struct OrtExternalResourceImporter;
struct OrtExternalSemaphoreDescriptor;
struct OrtExternalSemaphoreHandle;
struct OrtExternalTensorDescriptor;
struct OrtGraph;
struct OrtGraphicsInteropConfig;
struct OrtHardwareDevice;
struct OrtInteropApi;
struct OrtIoBinding;
struct OrtKernelContext;
struct OrtKernelDef;
struct OrtKernelDefBuilder;
struct OrtKernelImpl;
struct OrtKernelInfo;
struct OrtKernelRegistry;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtLoopKernelHelper;
struct OrtLoraAdapter;
struct OrtMIGraphXProviderOptions;
struct OrtMapTypeInfo;
struct OrtMemoryDevice;
struct OrtMemoryInfo;
struct OrtModel;
struct OrtModelCompilationOptions;
struct OrtModelEditorApi;
struct OrtModelMetadata;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtNodeFusionOptions;
struct OrtOp;
struct OrtOpAttr;
struct OrtOpSchema;
struct OrtOpSchemaTypeConstraint;
struct OrtOpenVINOProviderOptions;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer;
struct OrtProfilingEvent;
struct OrtProfilingEventsContainer;
struct OrtROCMProviderOptions;
struct OrtRunOptions;
struct OrtScanKernelHelper;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtSharedPrePackedWeightCache;
struct OrtStatus;
struct OrtSyncStream;
struct OrtSyncStreamImpl;
struct OrtTensorRTProviderOptions;
struct OrtTensorRTProviderOptionsV2;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadPoolCallbacksConfig;
struct OrtThreadingOptions;
struct OrtTrainingApi;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

using OrtLoggingFunction = void (*)(void* data, OrtLoggingLevel, const char* category,
                                    const char* id, const char* location, const char* message);
using RunAsyncCallbackFn = void (*)(void* data, OrtValue** outputs, size_t count, OrtStatus*);
using OrtTaskFunction = void (*)(void* data, size_t task);
using OrtKernelCreateFunc = OrtStatus* (*)(void* state, const OrtKernelInfo*, OrtKernelImpl**);
using EpSelectionDelegate = OrtStatus* (*)(const OrtEpDevice** devices, size_t count,
                                           const OrtKeyValuePairs* model_metadata,
                                           const OrtKeyValuePairs* runtime_metadata,
                                           const OrtEpDevice** selected, size_t room,
                                           size_t* selected_count, void* state);
// Onward never calls these.
using OrtCustomCreateThreadFn = void (*)();
using OrtCustomJoinThreadFn = void (*)();
using OrtGetInitializerLocationFunc = void (*)();
using OrtWriteBufferFunc = void (*)();

struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

// A struct with a version has only the fields of that version, so later ones must not be read.

struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator*, size_t bytes);
  void (*Free)(OrtAllocator*, void* block);
  const OrtMemoryInfo* (*Info)(const OrtAllocator*);
  void* (*Reserve)(OrtAllocator*, size_t bytes);
  // These came with version 23.
  OrtStatus* (*GetStats)(const OrtAllocator*, OrtKeyValuePairs**);
  void* (*AllocOnStream)(OrtAllocator*, size_t bytes, OrtSyncStream*);
  // This came with version 25.
  OrtStatus* (*Shrink)(OrtAllocator*);
};

struct OrtCustomOp {
  using Characteristic = OrtCustomOpInputOutputCharacteristic;

  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void* kernel, OrtKernelContext*);
  void (*KernelDestroy)(void* kernel);
  // These came with version 8.
  Characteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  Characteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  // This came with version 13.
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  // These came with version 14.
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  // These came with version 16.
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext*);
  // These came with version 17.
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp*, OrtShapeInferContext*);
  int (*GetStartVersion)(const OrtCustomOp*);
};

/// The fields after these only tune onnxruntime.
struct OrtCUDAProviderOptions {
  int device_id;
  int cudnn_conv_algo_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
};

}  // namespace onward::ort
