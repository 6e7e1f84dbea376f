// The slots of onnxruntime's tables as of its version 26, in order, as (result, name,
// parameters...). tests/declarations checks them against its headers.
#pragma once

// clang-format off
#define ONWARD_ORT_API(X) \
  X(OrtStatus*, CreateStatus, OrtErrorCode, const char*) \
  X(OrtErrorCode, GetErrorCode, const OrtStatus*) \
  X(const char*, GetErrorMessage, const OrtStatus*) \
  X(OrtStatus*, CreateEnv, OrtLoggingLevel, const char*, OrtEnv**) \
  X(OrtStatus*, CreateEnvWithCustomLogger, OrtLoggingFunction, void*, OrtLoggingLevel, \
    const char*, OrtEnv**) \
  X(OrtStatus*, EnableTelemetryEvents, const OrtEnv*) \
  X(OrtStatus*, DisableTelemetryEvents, const OrtEnv*) \
  X(OrtStatus*, CreateSession, const OrtEnv*, const OrtChar*, const OrtSessionOptions*, \
    OrtSession**) \
  X(OrtStatus*, CreateSessionFromArray, const OrtEnv*, const void*, size_t, \
    const OrtSessionOptions*, OrtSession**) \
  X(OrtStatus*, Run, OrtSession*, const OrtRunOptions*, const char* const*, \
    const OrtValue* const*, size_t, const char* const*, size_t, OrtValue**) \
  X(OrtStatus*, CreateSessionOptions, OrtSessionOptions**) \
  X(OrtStatus*, SetOptimizedModelFilePath, OrtSessionOptions*, const OrtChar*) \
  X(OrtStatus*, CloneSessionOptions, const OrtSessionOptions*, OrtSessionOptions**) \
  X(OrtStatus*, SetSessionExecutionMode, OrtSessionOptions*, ExecutionMode) \
  X(OrtStatus*, EnableProfiling, OrtSessionOptions*, const OrtChar*) \
  X(OrtStatus*, DisableProfiling, OrtSessionOptions*) \
  X(OrtStatus*, EnableMemPattern, OrtSessionOptions*) \
  X(OrtStatus*, DisableMemPattern, OrtSessionOptions*) \
  X(OrtStatus*, EnableCpuMemArena, OrtSessionOptions*) \
  X(OrtStatus*, DisableCpuMemArena, OrtSessionOptions*) \
  X(OrtStatus*, SetSessionLogId, OrtSessionOptions*, const char*) \
  X(OrtStatus*, SetSessionLogVerbosityLevel, OrtSessionOptions*, int) \
  X(OrtStatus*, SetSessionLogSeverityLevel, OrtSessionOptions*, int) \
  X(OrtStatus*, SetSessionGraphOptimizationLevel, OrtSessionOptions*, GraphOptimizationLevel) \
  X(OrtStatus*, SetIntraOpNumThreads, OrtSessionOptions*, int) \
  X(OrtStatus*, SetInterOpNumThreads, OrtSessionOptions*, int) \
  X(OrtStatus*, CreateCustomOpDomain, const char*, OrtCustomOpDomain**) \
  X(OrtStatus*, CustomOpDomain_Add, OrtCustomOpDomain*, const OrtCustomOp*) \
  X(OrtStatus*, AddCustomOpDomain, OrtSessionOptions*, OrtCustomOpDomain*) \
  X(OrtStatus*, RegisterCustomOpsLibrary, OrtSessionOptions*, const char*, void**) \
  X(OrtStatus*, SessionGetInputCount, const OrtSession*, size_t*) \
  X(OrtStatus*, SessionGetOutputCount, const OrtSession*, size_t*) \
  X(OrtStatus*, SessionGetOverridableInitializerCount, const OrtSession*, size_t*) \
  X(OrtStatus*, SessionGetInputTypeInfo, const OrtSession*, size_t, OrtTypeInfo**) \
  X(OrtStatus*, SessionGetOutputTypeInfo, const OrtSession*, size_t, OrtTypeInfo**) \
  X(OrtStatus*, SessionGetOverridableInitializerTypeInfo, const OrtSession*, size_t, \
    OrtTypeInfo**) \
  X(OrtStatus*, SessionGetInputName, const OrtSession*, size_t, OrtAllocator*, char**) \
  X(OrtStatus*, SessionGetOutputName, const OrtSession*, size_t, OrtAllocator*, char**) \
  X(OrtStatus*, SessionGetOverridableInitializerName, const OrtSession*, size_t, OrtAllocator*, \
    char**) \
  X(OrtStatus*, CreateRunOptions, OrtRunOptions**) \
  X(OrtStatus*, RunOptionsSetRunLogVerbosityLevel, OrtRunOptions*, int) \
  X(OrtStatus*, RunOptionsSetRunLogSeverityLevel, OrtRunOptions*, int) \
  X(OrtStatus*, RunOptionsSetRunTag, OrtRunOptions*, const char*) \
  X(OrtStatus*, RunOptionsGetRunLogVerbosityLevel, const OrtRunOptions*, int*) \
  X(OrtStatus*, RunOptionsGetRunLogSeverityLevel, const OrtRunOptions*, int*) \
  X(OrtStatus*, RunOptionsGetRunTag, const OrtRunOptions*, const char**) \
  X(OrtStatus*, RunOptionsSetTerminate, OrtRunOptions*) \
  X(OrtStatus*, RunOptionsUnsetTerminate, OrtRunOptions*) \
  X(OrtStatus*, CreateTensorAsOrtValue, OrtAllocator*, const int64_t*, size_t, \
    ONNXTensorElementDataType, OrtValue**) \
  X(OrtStatus*, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo*, void*, size_t, \
    const int64_t*, size_t, ONNXTensorElementDataType, OrtValue**) \
  X(OrtStatus*, IsTensor, const OrtValue*, int*) \
  X(OrtStatus*, GetTensorMutableData, OrtValue*, void**) \
  X(OrtStatus*, FillStringTensor, OrtValue*, const char* const*, size_t) \
  X(OrtStatus*, GetStringTensorDataLength, const OrtValue*, size_t*) \
  X(OrtStatus*, GetStringTensorContent, const OrtValue*, void*, size_t, size_t*, size_t) \
  X(OrtStatus*, CastTypeInfoToTensorInfo, const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, GetOnnxTypeFromTypeInfo, const OrtTypeInfo*, ONNXType*) \
  X(OrtStatus*, CreateTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, SetTensorElementType, OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType) \
  X(OrtStatus*, SetDimensions, OrtTensorTypeAndShapeInfo*, const int64_t*, size_t) \
  X(OrtStatus*, GetTensorElementType, const OrtTensorTypeAndShapeInfo*, \
    ONNXTensorElementDataType*) \
  X(OrtStatus*, GetDimensionsCount, const OrtTensorTypeAndShapeInfo*, size_t*) \
  X(OrtStatus*, GetDimensions, const OrtTensorTypeAndShapeInfo*, int64_t*, size_t) \
  X(OrtStatus*, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo*, const char**, size_t) \
  X(OrtStatus*, GetTensorShapeElementCount, const OrtTensorTypeAndShapeInfo*, size_t*) \
  X(OrtStatus*, GetTensorTypeAndShape, const OrtValue*, OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, GetTypeInfo, const OrtValue*, OrtTypeInfo**) \
  X(OrtStatus*, GetValueType, const OrtValue*, ONNXType*) \
  X(OrtStatus*, CreateMemoryInfo, const char*, OrtAllocatorType, int, OrtMemType, \
    OrtMemoryInfo**) \
  X(OrtStatus*, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType, OrtMemoryInfo**) \
  X(OrtStatus*, CompareMemoryInfo, const OrtMemoryInfo*, const OrtMemoryInfo*, int*) \
  X(OrtStatus*, MemoryInfoGetName, const OrtMemoryInfo*, const char**) \
  X(OrtStatus*, MemoryInfoGetId, const OrtMemoryInfo*, int*) \
  X(OrtStatus*, MemoryInfoGetMemType, const OrtMemoryInfo*, OrtMemType*) \
  X(OrtStatus*, MemoryInfoGetType, const OrtMemoryInfo*, OrtAllocatorType*) \
  X(OrtStatus*, AllocatorAlloc, OrtAllocator*, size_t, void**) \
  X(OrtStatus*, AllocatorFree, OrtAllocator*, void*) \
  X(OrtStatus*, AllocatorGetInfo, const OrtAllocator*, const OrtMemoryInfo**) \
  X(OrtStatus*, GetAllocatorWithDefaultOptions, OrtAllocator**) \
  X(OrtStatus*, AddFreeDimensionOverride, OrtSessionOptions*, const char*, int64_t) \
  X(OrtStatus*, GetValue, const OrtValue*, int, OrtAllocator*, OrtValue**) \
  X(OrtStatus*, GetValueCount, const OrtValue*, size_t*) \
  X(OrtStatus*, CreateValue, const OrtValue* const*, size_t, ONNXType, OrtValue**) \
  X(OrtStatus*, CreateOpaqueValue, const char*, const char*, const void*, size_t, OrtValue**) \
  X(OrtStatus*, GetOpaqueValue, const char*, const char*, const OrtValue*, void*, size_t) \
  X(OrtStatus*, KernelInfoGetAttribute_float, const OrtKernelInfo*, const char*, float*) \
  X(OrtStatus*, KernelInfoGetAttribute_int64, const OrtKernelInfo*, const char*, int64_t*) \
  X(OrtStatus*, KernelInfoGetAttribute_string, const OrtKernelInfo*, const char*, char*, size_t*) \
  X(OrtStatus*, KernelContext_GetInputCount, const OrtKernelContext*, size_t*) \
  X(OrtStatus*, KernelContext_GetOutputCount, const OrtKernelContext*, size_t*) \
  X(OrtStatus*, KernelContext_GetInput, const OrtKernelContext*, size_t, const OrtValue**) \
  X(OrtStatus*, KernelContext_GetOutput, OrtKernelContext*, size_t, const int64_t*, size_t, \
    OrtValue**) \
  X(void, ReleaseEnv, OrtEnv*) \
  X(void, ReleaseStatus, OrtStatus*) \
  X(void, ReleaseMemoryInfo, OrtMemoryInfo*) \
  X(void, ReleaseSession, OrtSession*) \
  X(void, ReleaseValue, OrtValue*) \
  X(void, ReleaseRunOptions, OrtRunOptions*) \
  X(void, ReleaseTypeInfo, OrtTypeInfo*) \
  X(void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo*) \
  X(void, ReleaseSessionOptions, OrtSessionOptions*) \
  X(void, ReleaseCustomOpDomain, OrtCustomOpDomain*) \
  X(OrtStatus*, GetDenotationFromTypeInfo, const OrtTypeInfo*, const char**, size_t*) \
  X(OrtStatus*, CastTypeInfoToMapTypeInfo, const OrtTypeInfo*, const OrtMapTypeInfo**) \
  X(OrtStatus*, CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo*, const OrtSequenceTypeInfo**) \
  X(OrtStatus*, GetMapKeyType, const OrtMapTypeInfo*, ONNXTensorElementDataType*) \
  X(OrtStatus*, GetMapValueType, const OrtMapTypeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, GetSequenceElementType, const OrtSequenceTypeInfo*, OrtTypeInfo**) \
  X(void, ReleaseMapTypeInfo, OrtMapTypeInfo*) \
  X(void, ReleaseSequenceTypeInfo, OrtSequenceTypeInfo*) \
  X(OrtStatus*, SessionEndProfiling, OrtSession*, OrtAllocator*, char**) \
  X(OrtStatus*, SessionGetModelMetadata, const OrtSession*, OrtModelMetadata**) \
  X(OrtStatus*, ModelMetadataGetProducerName, const OrtModelMetadata*, OrtAllocator*, char**) \
  X(OrtStatus*, ModelMetadataGetGraphName, const OrtModelMetadata*, OrtAllocator*, char**) \
  X(OrtStatus*, ModelMetadataGetDomain, const OrtModelMetadata*, OrtAllocator*, char**) \
  X(OrtStatus*, ModelMetadataGetDescription, const OrtModelMetadata*, OrtAllocator*, char**) \
  X(OrtStatus*, ModelMetadataLookupCustomMetadataMap, const OrtModelMetadata*, OrtAllocator*, \
    const char*, char**) \
  X(OrtStatus*, ModelMetadataGetVersion, const OrtModelMetadata*, int64_t*) \
  X(void, ReleaseModelMetadata, OrtModelMetadata*) \
  X(OrtStatus*, CreateEnvWithGlobalThreadPools, OrtLoggingLevel, const char*, \
    const OrtThreadingOptions*, OrtEnv**) \
  X(OrtStatus*, DisablePerSessionThreads, OrtSessionOptions*) \
  X(OrtStatus*, CreateThreadingOptions, OrtThreadingOptions**) \
  X(void, ReleaseThreadingOptions, OrtThreadingOptions*) \
  X(OrtStatus*, ModelMetadataGetCustomMetadataMapKeys, const OrtModelMetadata*, OrtAllocator*, \
    char***, int64_t*) \
  X(OrtStatus*, AddFreeDimensionOverrideByName, OrtSessionOptions*, const char*, int64_t) \
  X(OrtStatus*, GetAvailableProviders, char***, int*) \
  X(OrtStatus*, ReleaseAvailableProviders, char**, int) \
  X(OrtStatus*, GetStringTensorElementLength, const OrtValue*, size_t, size_t*) \
  X(OrtStatus*, GetStringTensorElement, const OrtValue*, size_t, size_t, void*) \
  X(OrtStatus*, FillStringTensorElement, OrtValue*, const char*, size_t) \
  X(OrtStatus*, AddSessionConfigEntry, OrtSessionOptions*, const char*, const char*) \
  X(OrtStatus*, CreateAllocator, const OrtSession*, const OrtMemoryInfo*, OrtAllocator**) \
  X(void, ReleaseAllocator, OrtAllocator*) \
  X(OrtStatus*, RunWithBinding, OrtSession*, const OrtRunOptions*, const OrtIoBinding*) \
  X(OrtStatus*, CreateIoBinding, OrtSession*, OrtIoBinding**) \
  X(void, ReleaseIoBinding, OrtIoBinding*) \
  X(OrtStatus*, BindInput, OrtIoBinding*, const char*, const OrtValue*) \
  X(OrtStatus*, BindOutput, OrtIoBinding*, const char*, const OrtValue*) \
  X(OrtStatus*, BindOutputToDevice, OrtIoBinding*, const char*, const OrtMemoryInfo*) \
  X(OrtStatus*, GetBoundOutputNames, const OrtIoBinding*, OrtAllocator*, char**, size_t**, \
    size_t*) \
  X(OrtStatus*, GetBoundOutputValues, const OrtIoBinding*, OrtAllocator*, OrtValue***, size_t*) \
  X(void, ClearBoundInputs, OrtIoBinding*) \
  X(void, ClearBoundOutputs, OrtIoBinding*) \
  X(OrtStatus*, TensorAt, OrtValue*, const int64_t*, size_t, void**) \
  X(OrtStatus*, CreateAndRegisterAllocator, OrtEnv*, const OrtMemoryInfo*, const OrtArenaCfg*) \
  X(OrtStatus*, SetLanguageProjection, const OrtEnv*, OrtLanguageProjection) \
  X(OrtStatus*, SessionGetProfilingStartTimeNs, const OrtSession*, uint64_t*) \
  X(OrtStatus*, SetGlobalIntraOpNumThreads, OrtThreadingOptions*, int) \
  X(OrtStatus*, SetGlobalInterOpNumThreads, OrtThreadingOptions*, int) \
  X(OrtStatus*, SetGlobalSpinControl, OrtThreadingOptions*, int) \
  X(OrtStatus*, AddInitializer, OrtSessionOptions*, const char*, const OrtValue*) \
  X(OrtStatus*, CreateEnvWithCustomLoggerAndGlobalThreadPools, OrtLoggingFunction, void*, \
    OrtLoggingLevel, const char*, const OrtThreadingOptions*, OrtEnv**) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_CUDA, OrtSessionOptions*, \
    const OrtCUDAProviderOptions*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_ROCM, OrtSessionOptions*, \
    const OrtROCMProviderOptions*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_OpenVINO, OrtSessionOptions*, \
    const OrtOpenVINOProviderOptions*) \
  X(OrtStatus*, SetGlobalDenormalAsZero, OrtThreadingOptions*) \
  X(OrtStatus*, CreateArenaCfg, size_t, int, int, int, OrtArenaCfg**) \
  X(void, ReleaseArenaCfg, OrtArenaCfg*) \
  X(OrtStatus*, ModelMetadataGetGraphDescription, const OrtModelMetadata*, OrtAllocator*, char**) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_TensorRT, OrtSessionOptions*, \
    const OrtTensorRTProviderOptions*) \
  X(OrtStatus*, SetCurrentGpuDeviceId, int) \
  X(OrtStatus*, GetCurrentGpuDeviceId, int*) \
  X(OrtStatus*, KernelInfoGetAttributeArray_float, const OrtKernelInfo*, const char*, float*, \
    size_t*) \
  X(OrtStatus*, KernelInfoGetAttributeArray_int64, const OrtKernelInfo*, const char*, int64_t*, \
    size_t*) \
  X(OrtStatus*, CreateArenaCfgV2, const char* const*, const size_t*, size_t, OrtArenaCfg**) \
  X(OrtStatus*, AddRunConfigEntry, OrtRunOptions*, const char*, const char*) \
  X(OrtStatus*, CreatePrepackedWeightsContainer, OrtPrepackedWeightsContainer**) \
  X(void, ReleasePrepackedWeightsContainer, OrtPrepackedWeightsContainer*) \
  X(OrtStatus*, CreateSessionWithPrepackedWeightsContainer, const OrtEnv*, const OrtChar*, \
    const OrtSessionOptions*, OrtPrepackedWeightsContainer*, OrtSession**) \
  X(OrtStatus*, CreateSessionFromArrayWithPrepackedWeightsContainer, const OrtEnv*, const void*, \
    size_t, const OrtSessionOptions*, OrtPrepackedWeightsContainer*, OrtSession**) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions*, \
    const OrtTensorRTProviderOptionsV2*) \
  X(OrtStatus*, CreateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2**) \
  X(OrtStatus*, UpdateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2*, const char* const*, \
    const char* const*, size_t) \
  X(OrtStatus*, GetTensorRTProviderOptionsAsString, const OrtTensorRTProviderOptionsV2*, \
    OrtAllocator*, char**) \
  X(void, ReleaseTensorRTProviderOptions, OrtTensorRTProviderOptionsV2*) \
  X(OrtStatus*, EnableOrtCustomOps, OrtSessionOptions*) \
  X(OrtStatus*, RegisterAllocator, OrtEnv*, OrtAllocator*) \
  X(OrtStatus*, UnregisterAllocator, OrtEnv*, const OrtMemoryInfo*) \
  X(OrtStatus*, IsSparseTensor, const OrtValue*, int*) \
  X(OrtStatus*, CreateSparseTensorAsOrtValue, OrtAllocator*, const int64_t*, size_t, \
    ONNXTensorElementDataType, OrtValue**) \
  X(OrtStatus*, FillSparseTensorCoo, OrtValue*, const OrtMemoryInfo*, const int64_t*, size_t, \
    const void*, const int64_t*, size_t) \
  X(OrtStatus*, FillSparseTensorCsr, OrtValue*, const OrtMemoryInfo*, const int64_t*, size_t, \
    const void*, const int64_t*, size_t, const int64_t*, size_t) \
  X(OrtStatus*, FillSparseTensorBlockSparse, OrtValue*, const OrtMemoryInfo*, const int64_t*, \
    size_t, const void*, const int64_t*, size_t, const int32_t*) \
  X(OrtStatus*, CreateSparseTensorWithValuesAsOrtValue, const OrtMemoryInfo*, void*, \
    const int64_t*, size_t, const int64_t*, size_t, ONNXTensorElementDataType, OrtValue**) \
  X(OrtStatus*, UseCooIndices, OrtValue*, int64_t*, size_t) \
  X(OrtStatus*, UseCsrIndices, OrtValue*, int64_t*, size_t, int64_t*, size_t) \
  X(OrtStatus*, UseBlockSparseIndices, OrtValue*, const int64_t*, size_t, int32_t*) \
  X(OrtStatus*, GetSparseTensorFormat, const OrtValue*, OrtSparseFormat*) \
  X(OrtStatus*, GetSparseTensorValuesTypeAndShape, const OrtValue*, OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, GetSparseTensorValues, const OrtValue*, const void**) \
  X(OrtStatus*, GetSparseTensorIndicesTypeShape, const OrtValue*, OrtSparseIndicesFormat, \
    OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, GetSparseTensorIndices, const OrtValue*, OrtSparseIndicesFormat, size_t*, \
    const void**) \
  X(OrtStatus*, HasValue, const OrtValue*, int*) \
  X(OrtStatus*, KernelContext_GetGPUComputeStream, const OrtKernelContext*, void**) \
  X(OrtStatus*, GetTensorMemoryInfo, const OrtValue*, const OrtMemoryInfo**) \
  X(OrtStatus*, GetExecutionProviderApi, const char*, uint32_t, const void**) \
  X(OrtStatus*, SessionOptionsSetCustomCreateThreadFn, OrtSessionOptions*, \
    OrtCustomCreateThreadFn) \
  X(OrtStatus*, SessionOptionsSetCustomThreadCreationOptions, OrtSessionOptions*, void*) \
  X(OrtStatus*, SessionOptionsSetCustomJoinThreadFn, OrtSessionOptions*, OrtCustomJoinThreadFn) \
  X(OrtStatus*, SetGlobalCustomCreateThreadFn, OrtThreadingOptions*, OrtCustomCreateThreadFn) \
  X(OrtStatus*, SetGlobalCustomThreadCreationOptions, OrtThreadingOptions*, void*) \
  X(OrtStatus*, SetGlobalCustomJoinThreadFn, OrtThreadingOptions*, OrtCustomJoinThreadFn) \
  X(OrtStatus*, SynchronizeBoundInputs, OrtIoBinding*) \
  X(OrtStatus*, SynchronizeBoundOutputs, OrtIoBinding*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions*, \
    const OrtCUDAProviderOptionsV2*) \
  X(OrtStatus*, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2**) \
  X(OrtStatus*, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2*, const char* const*, \
    const char* const*, size_t) \
  X(OrtStatus*, GetCUDAProviderOptionsAsString, const OrtCUDAProviderOptionsV2*, OrtAllocator*, \
    char**) \
  X(void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_MIGraphX, OrtSessionOptions*, \
    const OrtMIGraphXProviderOptions*) \
  X(OrtStatus*, AddExternalInitializers, OrtSessionOptions*, const char* const*, \
    const OrtValue* const*, size_t) \
  X(OrtStatus*, CreateOpAttr, const char*, const void*, int, OrtOpAttrType, OrtOpAttr**) \
  X(void, ReleaseOpAttr, OrtOpAttr*) \
  X(OrtStatus*, CreateOp, const OrtKernelInfo*, const char*, const char*, int, const char**, \
    const ONNXTensorElementDataType*, int, const OrtOpAttr* const*, int, int, int, OrtOp**) \
  X(OrtStatus*, InvokeOp, const OrtKernelContext*, const OrtOp*, const OrtValue* const*, int, \
    OrtValue* const*, int) \
  X(void, ReleaseOp, OrtOp*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider, OrtSessionOptions*, const char*, \
    const char* const*, const char* const*, size_t) \
  X(OrtStatus*, CopyKernelInfo, const OrtKernelInfo*, OrtKernelInfo**) \
  X(void, ReleaseKernelInfo, OrtKernelInfo*) \
  X(const OrtTrainingApi*, GetTrainingApi, uint32_t) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_CANN, OrtSessionOptions*, \
    const OrtCANNProviderOptions*) \
  X(OrtStatus*, CreateCANNProviderOptions, OrtCANNProviderOptions**) \
  X(OrtStatus*, UpdateCANNProviderOptions, OrtCANNProviderOptions*, const char* const*, \
    const char* const*, size_t) \
  X(OrtStatus*, GetCANNProviderOptionsAsString, const OrtCANNProviderOptions*, OrtAllocator*, \
    char**) \
  X(void, ReleaseCANNProviderOptions, OrtCANNProviderOptions*) \
  X(void, MemoryInfoGetDeviceType, const OrtMemoryInfo*, OrtMemoryInfoDeviceType*) \
  X(OrtStatus*, UpdateEnvWithCustomLogLevel, OrtEnv*, OrtLoggingLevel) \
  X(OrtStatus*, SetGlobalIntraOpThreadAffinity, OrtThreadingOptions*, const char*) \
  X(OrtStatus*, RegisterCustomOpsLibrary_V2, OrtSessionOptions*, const OrtChar*) \
  X(OrtStatus*, RegisterCustomOpsUsingFunction, OrtSessionOptions*, const char*) \
  X(OrtStatus*, KernelInfo_GetInputCount, const OrtKernelInfo*, size_t*) \
  X(OrtStatus*, KernelInfo_GetOutputCount, const OrtKernelInfo*, size_t*) \
  X(OrtStatus*, KernelInfo_GetInputName, const OrtKernelInfo*, size_t, char*, size_t*) \
  X(OrtStatus*, KernelInfo_GetOutputName, const OrtKernelInfo*, size_t, char*, size_t*) \
  X(OrtStatus*, KernelInfo_GetInputTypeInfo, const OrtKernelInfo*, size_t, OrtTypeInfo**) \
  X(OrtStatus*, KernelInfo_GetOutputTypeInfo, const OrtKernelInfo*, size_t, OrtTypeInfo**) \
  X(OrtStatus*, KernelInfoGetAttribute_tensor, const OrtKernelInfo*, const char*, OrtAllocator*, \
    OrtValue**) \
  X(OrtStatus*, HasSessionConfigEntry, const OrtSessionOptions*, const char*, int*) \
  X(OrtStatus*, GetSessionConfigEntry, const OrtSessionOptions*, const char*, char*, size_t*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_Dnnl, OrtSessionOptions*, \
    const OrtDnnlProviderOptions*) \
  X(OrtStatus*, CreateDnnlProviderOptions, OrtDnnlProviderOptions**) \
  X(OrtStatus*, UpdateDnnlProviderOptions, OrtDnnlProviderOptions*, const char* const*, \
    const char* const*, size_t) \
  X(OrtStatus*, GetDnnlProviderOptionsAsString, const OrtDnnlProviderOptions*, OrtAllocator*, \
    char**) \
  X(void, ReleaseDnnlProviderOptions, OrtDnnlProviderOptions*) \
  X(OrtStatus*, KernelInfo_GetNodeName, const OrtKernelInfo*, char*, size_t*) \
  X(OrtStatus*, KernelInfo_GetLogger, const OrtKernelInfo*, const OrtLogger**) \
  X(OrtStatus*, KernelContext_GetLogger, const OrtKernelContext*, const OrtLogger**) \
  X(OrtStatus*, Logger_LogMessage, const OrtLogger*, OrtLoggingLevel, const char*, \
    const OrtChar*, int, const char*) \
  X(OrtStatus*, Logger_GetLoggingSeverityLevel, const OrtLogger*, OrtLoggingLevel*) \
  X(OrtStatus*, KernelInfoGetConstantInput_tensor, const OrtKernelInfo*, size_t, int*, \
    const OrtValue**) \
  X(OrtStatus*, CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo*, const OrtOptionalTypeInfo**) \
  X(OrtStatus*, GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, GetResizedStringTensorElementBuffer, OrtValue*, size_t, size_t, char**) \
  X(OrtStatus*, KernelContext_GetAllocator, const OrtKernelContext*, const OrtMemoryInfo*, \
    OrtAllocator**) \
  X(const char*, GetBuildInfoString, ) \
  X(OrtStatus*, CreateROCMProviderOptions, OrtROCMProviderOptions**) \
  X(OrtStatus*, UpdateROCMProviderOptions, OrtROCMProviderOptions*, const char* const*, \
    const char* const*, size_t) \
  X(OrtStatus*, GetROCMProviderOptionsAsString, const OrtROCMProviderOptions*, OrtAllocator*, \
    char**) \
  X(void, ReleaseROCMProviderOptions, OrtROCMProviderOptions*) \
  X(OrtStatus*, CreateAndRegisterAllocatorV2, OrtEnv*, const char*, const OrtMemoryInfo*, \
    const OrtArenaCfg*, const char* const*, const char* const*, size_t) \
  X(OrtStatus*, RunAsync, OrtSession*, const OrtRunOptions*, const char* const*, \
    const OrtValue* const*, size_t, const char* const*, size_t, OrtValue**, RunAsyncCallbackFn, \
    void*) \
  X(OrtStatus*, UpdateTensorRTProviderOptionsWithValue, OrtTensorRTProviderOptionsV2*, \
    const char*, void*) \
  X(OrtStatus*, GetTensorRTProviderOptionsByName, const OrtTensorRTProviderOptionsV2*, \
    const char*, void**) \
  X(OrtStatus*, UpdateCUDAProviderOptionsWithValue, OrtCUDAProviderOptionsV2*, const char*, \
    void*) \
  X(OrtStatus*, GetCUDAProviderOptionsByName, const OrtCUDAProviderOptionsV2*, const char*, \
    void**) \
  X(OrtStatus*, KernelContext_GetResource, const OrtKernelContext*, int, int, void**) \
  X(OrtStatus*, SetUserLoggingFunction, OrtSessionOptions*, OrtLoggingFunction, void*) \
  X(OrtStatus*, ShapeInferContext_GetInputCount, const OrtShapeInferContext*, size_t*) \
  X(OrtStatus*, ShapeInferContext_GetInputTypeShape, const OrtShapeInferContext*, size_t, \
    OrtTensorTypeAndShapeInfo**) \
  X(OrtStatus*, ShapeInferContext_GetAttribute, const OrtShapeInferContext*, const char*, \
    const OrtOpAttr**) \
  X(OrtStatus*, ShapeInferContext_SetOutputTypeShape, const OrtShapeInferContext*, size_t, \
    const OrtTensorTypeAndShapeInfo*) \
  X(OrtStatus*, SetSymbolicDimensions, OrtTensorTypeAndShapeInfo*, const char**, size_t) \
  X(OrtStatus*, ReadOpAttr, const OrtOpAttr*, OrtOpAttrType, void*, size_t, size_t*) \
  X(OrtStatus*, SetDeterministicCompute, OrtSessionOptions*, bool) \
  X(OrtStatus*, KernelContext_ParallelFor, const OrtKernelContext*, OrtTaskFunction, size_t, \
    size_t, void*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_OpenVINO_V2, OrtSessionOptions*, \
    const char* const*, const char* const*, size_t) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_VitisAI, OrtSessionOptions*, \
    const char* const*, const char* const*, size_t) \
  X(OrtStatus*, KernelContext_GetScratchBuffer, const OrtKernelContext*, const OrtMemoryInfo*, \
    size_t, void**) \
  X(OrtStatus*, KernelInfoGetAllocator, const OrtKernelInfo*, OrtMemType, OrtAllocator**) \
  X(OrtStatus*, AddExternalInitializersFromFilesInMemory, OrtSessionOptions*, \
    const OrtChar* const*, char* const*, const size_t*, size_t) \
  X(OrtStatus*, CreateLoraAdapter, const OrtChar*, OrtAllocator*, OrtLoraAdapter**) \
  X(OrtStatus*, CreateLoraAdapterFromArray, const void*, size_t, OrtAllocator*, OrtLoraAdapter**) \
  X(void, ReleaseLoraAdapter, OrtLoraAdapter*) \
  X(OrtStatus*, RunOptionsAddActiveLoraAdapter, OrtRunOptions*, const OrtLoraAdapter*) \
  X(OrtStatus*, SetEpDynamicOptions, OrtSession*, const char* const*, const char* const*, size_t) \
  X(void, ReleaseValueInfo, OrtValueInfo*) \
  X(void, ReleaseNode, OrtNode*) \
  X(void, ReleaseGraph, OrtGraph*) \
  X(void, ReleaseModel, OrtModel*) \
  X(OrtStatus*, GetValueInfoName, const OrtValueInfo*, const char**) \
  X(OrtStatus*, GetValueInfoTypeInfo, const OrtValueInfo*, const OrtTypeInfo**) \
  X(const OrtModelEditorApi*, GetModelEditorApi, ) \
  X(OrtStatus*, CreateTensorWithDataAndDeleterAsOrtValue, OrtAllocator*, void*, size_t, \
    const int64_t*, size_t, ONNXTensorElementDataType, OrtValue**) \
  X(OrtStatus*, SessionOptionsSetLoadCancellationFlag, OrtSessionOptions*, bool) \
  X(const OrtCompileApi*, GetCompileApi, ) \
  X(void, CreateKeyValuePairs, OrtKeyValuePairs**) \
  X(void, AddKeyValuePair, OrtKeyValuePairs*, const char*, const char*) \
  X(const char*, GetKeyValue, const OrtKeyValuePairs*, const char*) \
  X(void, GetKeyValuePairs, const OrtKeyValuePairs*, const char* const**, const char* const**, \
    size_t*) \
  X(void, RemoveKeyValuePair, OrtKeyValuePairs*, const char*) \
  X(void, ReleaseKeyValuePairs, OrtKeyValuePairs*) \
  X(OrtStatus*, RegisterExecutionProviderLibrary, OrtEnv*, const char*, const OrtChar*) \
  X(OrtStatus*, UnregisterExecutionProviderLibrary, OrtEnv*, const char*) \
  X(OrtStatus*, GetEpDevices, const OrtEnv*, const OrtEpDevice* const**, size_t*) \
  X(OrtStatus*, SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions*, OrtEnv*, \
    const OrtEpDevice* const*, size_t, const char* const*, const char* const*, size_t) \
  X(OrtStatus*, SessionOptionsSetEpSelectionPolicy, OrtSessionOptions*, \
    OrtExecutionProviderDevicePolicy) \
  X(OrtStatus*, SessionOptionsSetEpSelectionPolicyDelegate, OrtSessionOptions*, \
    EpSelectionDelegate, void*) \
  X(OrtHardwareDeviceType, HardwareDevice_Type, const OrtHardwareDevice*) \
  X(uint32_t, HardwareDevice_VendorId, const OrtHardwareDevice*) \
  X(const char*, HardwareDevice_Vendor, const OrtHardwareDevice*) \
  X(uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice*) \
  X(const OrtKeyValuePairs*, HardwareDevice_Metadata, const OrtHardwareDevice*) \
  X(const char*, EpDevice_EpName, const OrtEpDevice*) \
  X(const char*, EpDevice_EpVendor, const OrtEpDevice*) \
  X(const OrtKeyValuePairs*, EpDevice_EpMetadata, const OrtEpDevice*) \
  X(const OrtKeyValuePairs*, EpDevice_EpOptions, const OrtEpDevice*) \
  X(const OrtHardwareDevice*, EpDevice_Device, const OrtEpDevice*) \
  X(const OrtEpApi*, GetEpApi, ) \
  X(OrtStatus*, GetTensorSizeInBytes, const OrtValue*, size_t*) \
  X(OrtStatus*, AllocatorGetStats, const OrtAllocator*, OrtKeyValuePairs**) \
  X(OrtStatus*, CreateMemoryInfo_V2, const char*, OrtMemoryInfoDeviceType, uint32_t, int32_t, \
    OrtDeviceMemoryType, size_t, OrtAllocatorType, OrtMemoryInfo**) \
  X(OrtDeviceMemoryType, MemoryInfoGetDeviceMemType, const OrtMemoryInfo*) \
  X(uint32_t, MemoryInfoGetVendorId, const OrtMemoryInfo*) \
  X(OrtStatus*, ValueInfo_GetValueProducer, const OrtValueInfo*, const OrtNode**, size_t*) \
  X(OrtStatus*, ValueInfo_GetValueNumConsumers, const OrtValueInfo*, size_t*) \
  X(OrtStatus*, ValueInfo_GetValueConsumers, const OrtValueInfo*, const OrtNode**, int64_t*, \
    size_t) \
  X(OrtStatus*, ValueInfo_GetInitializerValue, const OrtValueInfo*, const OrtValue**) \
  X(OrtStatus*, ValueInfo_GetExternalInitializerInfo, const OrtValueInfo*, \
    OrtExternalInitializerInfo**) \
  X(OrtStatus*, ValueInfo_IsRequiredGraphInput, const OrtValueInfo*, bool*) \
  X(OrtStatus*, ValueInfo_IsOptionalGraphInput, const OrtValueInfo*, bool*) \
  X(OrtStatus*, ValueInfo_IsGraphOutput, const OrtValueInfo*, bool*) \
  X(OrtStatus*, ValueInfo_IsConstantInitializer, const OrtValueInfo*, bool*) \
  X(OrtStatus*, ValueInfo_IsFromOuterScope, const OrtValueInfo*, bool*) \
  X(OrtStatus*, Graph_GetName, const OrtGraph*, const char**) \
  X(OrtStatus*, Graph_GetModelPath, const OrtGraph*, const OrtChar**) \
  X(OrtStatus*, Graph_GetOnnxIRVersion, const OrtGraph*, int64_t*) \
  X(OrtStatus*, Graph_GetNumOperatorSets, const OrtGraph*, size_t*) \
  X(OrtStatus*, Graph_GetOperatorSets, const OrtGraph*, const char**, int64_t*, size_t) \
  X(OrtStatus*, Graph_GetNumInputs, const OrtGraph*, size_t*) \
  X(OrtStatus*, Graph_GetInputs, const OrtGraph*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Graph_GetNumOutputs, const OrtGraph*, size_t*) \
  X(OrtStatus*, Graph_GetOutputs, const OrtGraph*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Graph_GetNumInitializers, const OrtGraph*, size_t*) \
  X(OrtStatus*, Graph_GetInitializers, const OrtGraph*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Graph_GetNumNodes, const OrtGraph*, size_t*) \
  X(OrtStatus*, Graph_GetNodes, const OrtGraph*, const OrtNode**, size_t) \
  X(OrtStatus*, Graph_GetParentNode, const OrtGraph*, const OrtNode**) \
  X(OrtStatus*, Graph_GetGraphView, const OrtGraph*, const OrtNode**, size_t, OrtGraph**) \
  X(OrtStatus*, Node_GetId, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetName, const OrtNode*, const char**) \
  X(OrtStatus*, Node_GetOperatorType, const OrtNode*, const char**) \
  X(OrtStatus*, Node_GetDomain, const OrtNode*, const char**) \
  X(OrtStatus*, Node_GetSinceVersion, const OrtNode*, int*) \
  X(OrtStatus*, Node_GetNumInputs, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetInputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Node_GetNumOutputs, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetOutputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Node_GetNumImplicitInputs, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetImplicitInputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(OrtStatus*, Node_GetNumAttributes, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetAttributes, const OrtNode*, const OrtOpAttr**, size_t) \
  X(OrtStatus*, Node_GetAttributeByName, const OrtNode*, const char*, const OrtOpAttr**) \
  X(OrtStatus*, OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr*, OrtValue**) \
  X(OrtStatus*, OpAttr_GetType, const OrtOpAttr*, OrtOpAttrType*) \
  X(OrtStatus*, OpAttr_GetName, const OrtOpAttr*, const char**) \
  X(OrtStatus*, Node_GetNumSubgraphs, const OrtNode*, size_t*) \
  X(OrtStatus*, Node_GetSubgraphs, const OrtNode*, const OrtGraph**, size_t, const char**) \
  X(OrtStatus*, Node_GetGraph, const OrtNode*, const OrtGraph**) \
  X(OrtStatus*, Node_GetEpName, const OrtNode*, const char**) \
  X(void, ReleaseExternalInitializerInfo, OrtExternalInitializerInfo*) \
  X(const OrtChar*, ExternalInitializerInfo_GetFilePath, const OrtExternalInitializerInfo*) \
  X(int64_t, ExternalInitializerInfo_GetFileOffset, const OrtExternalInitializerInfo*) \
  X(size_t, ExternalInitializerInfo_GetByteSize, const OrtExternalInitializerInfo*) \
  X(const char*, GetRunConfigEntry, const OrtRunOptions*, const char*) \
  X(const OrtMemoryInfo*, EpDevice_MemoryInfo, const OrtEpDevice*, OrtDeviceMemoryType) \
  X(OrtStatus*, CreateSharedAllocator, OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType, \
    OrtAllocatorType, const OrtKeyValuePairs*, OrtAllocator**) \
  X(OrtStatus*, GetSharedAllocator, OrtEnv*, const OrtMemoryInfo*, OrtAllocator**) \
  X(OrtStatus*, ReleaseSharedAllocator, OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType) \
  X(OrtStatus*, GetTensorData, const OrtValue*, const void**) \
  X(OrtStatus*, GetSessionOptionsConfigEntries, const OrtSessionOptions*, OrtKeyValuePairs**) \
  X(OrtStatus*, SessionGetMemoryInfoForInputs, const OrtSession*, const OrtMemoryInfo**, size_t) \
  X(OrtStatus*, SessionGetMemoryInfoForOutputs, const OrtSession*, const OrtMemoryInfo**, size_t) \
  X(OrtStatus*, SessionGetEpDeviceForInputs, const OrtSession*, const OrtEpDevice**, size_t) \
  X(OrtStatus*, CreateSyncStreamForEpDevice, const OrtEpDevice*, const OrtKeyValuePairs*, \
    OrtSyncStream**) \
  X(void*, SyncStream_GetHandle, OrtSyncStream*) \
  X(void, ReleaseSyncStream, OrtSyncStream*) \
  X(OrtStatus*, CopyTensors, const OrtEnv*, const OrtValue* const*, OrtValue* const*, \
    OrtSyncStream*, size_t) \
  X(OrtStatus*, Graph_GetModelMetadata, const OrtGraph*, OrtModelMetadata**) \
  X(OrtStatus*, GetModelCompatibilityForEpDevices, const OrtEpDevice* const*, size_t, \
    const char*, OrtCompiledModelCompatibility*) \
  X(OrtStatus*, CreateExternalInitializerInfo, const OrtChar*, int64_t, size_t, \
    OrtExternalInitializerInfo**) \
  X(bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo*) \
  X(OrtStatus*, KernelInfo_GetConfigEntries, const OrtKernelInfo*, OrtKeyValuePairs**) \
  X(OrtStatus*, KernelInfo_GetOperatorDomain, const OrtKernelInfo*, char*, size_t*) \
  X(OrtStatus*, KernelInfo_GetOperatorType, const OrtKernelInfo*, char*, size_t*) \
  X(OrtStatus*, KernelInfo_GetOperatorSinceVersion, const OrtKernelInfo*, int*) \
  X(const OrtInteropApi*, GetInteropApi, ) \
  X(OrtStatus*, SessionGetEpDeviceForOutputs, const OrtSession*, const OrtEpDevice**, size_t) \
  X(OrtStatus*, GetNumHardwareDevices, const OrtEnv*, size_t*) \
  X(OrtStatus*, GetHardwareDevices, const OrtEnv*, const OrtHardwareDevice**, size_t) \
  X(OrtStatus*, GetHardwareDeviceEpIncompatibilityDetails, const OrtEnv*, const char*, \
    const OrtHardwareDevice*, OrtDeviceEpIncompatibilityDetails**) \
  X(OrtStatus*, DeviceEpIncompatibilityDetails_GetReasonsBitmask, \
    const OrtDeviceEpIncompatibilityDetails*, uint32_t*) \
  X(OrtStatus*, DeviceEpIncompatibilityDetails_GetNotes, \
    const OrtDeviceEpIncompatibilityDetails*, const char**) \
  X(OrtStatus*, DeviceEpIncompatibilityDetails_GetErrorCode, \
    const OrtDeviceEpIncompatibilityDetails*, int32_t*) \
  X(void, ReleaseDeviceEpIncompatibilityDetails, OrtDeviceEpIncompatibilityDetails*) \
  X(OrtStatus*, GetCompatibilityInfoFromModel, const OrtChar*, const char*, OrtAllocator*, \
    char**) \
  X(OrtStatus*, GetCompatibilityInfoFromModelBytes, const void*, size_t, const char*, \
    OrtAllocator*, char**) \
  X(OrtStatus*, CreateEnvWithOptions, const OrtEnvCreationOptions*, OrtEnv**) \
  X(OrtStatus*, Session_GetEpGraphAssignmentInfo, const OrtSession*, \
    const OrtEpAssignedSubgraph* const**, size_t*) \
  X(OrtStatus*, EpAssignedSubgraph_GetEpName, const OrtEpAssignedSubgraph*, const char**) \
  X(OrtStatus*, EpAssignedSubgraph_GetNodes, const OrtEpAssignedSubgraph*, \
    const OrtEpAssignedNode* const**, size_t*) \
  X(OrtStatus*, EpAssignedNode_GetName, const OrtEpAssignedNode*, const char**) \
  X(OrtStatus*, EpAssignedNode_GetDomain, const OrtEpAssignedNode*, const char**) \
  X(OrtStatus*, EpAssignedNode_GetOperatorType, const OrtEpAssignedNode*, const char**) \
  X(void, RunOptionsSetSyncStream, OrtRunOptions*, OrtSyncStream*) \
  X(OrtStatus*, GetTensorElementTypeAndShapeDataReference, const OrtValue*, \
    ONNXTensorElementDataType*, const int64_t**, size_t*) \
  X(OrtStatus*, RunOptionsEnableProfiling, OrtRunOptions*, const OrtChar*) \
  X(OrtStatus*, RunOptionsDisableProfiling, OrtRunOptions*) \
  X(OrtStatus*, KernelInfoGetAttributeArray_string, const OrtKernelInfo*, const char*, \
    OrtAllocator*, char***, size_t*) \
  X(OrtStatus*, SetPerSessionThreadPoolCallbacks, OrtEnv*, const OrtThreadPoolCallbacksConfig*)

#define ONWARD_ORT_MODEL_EDITOR_API(X) \
  X(OrtStatus*, CreateTensorTypeInfo, const OrtTensorTypeAndShapeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, CreateSparseTensorTypeInfo, const OrtTensorTypeAndShapeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, CreateMapTypeInfo, ONNXTensorElementDataType, const OrtTypeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, CreateSequenceTypeInfo, const OrtTypeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, CreateOptionalTypeInfo, const OrtTypeInfo*, OrtTypeInfo**) \
  X(OrtStatus*, CreateValueInfo, const char*, const OrtTypeInfo*, OrtValueInfo**) \
  X(OrtStatus*, CreateNode, const char*, const char*, const char*, const char* const*, size_t, \
    const char* const*, size_t, OrtOpAttr**, size_t, OrtNode**) \
  X(OrtStatus*, CreateGraph, OrtGraph**) \
  X(OrtStatus*, SetGraphInputs, OrtGraph*, OrtValueInfo**, size_t) \
  X(OrtStatus*, SetGraphOutputs, OrtGraph*, OrtValueInfo**, size_t) \
  X(OrtStatus*, AddInitializerToGraph, OrtGraph*, const char*, OrtValue*, bool) \
  X(OrtStatus*, AddNodeToGraph, OrtGraph*, OrtNode*) \
  X(OrtStatus*, CreateModel, const char* const*, const int*, size_t, OrtModel**) \
  X(OrtStatus*, AddGraphToModel, OrtModel*, OrtGraph*) \
  X(OrtStatus*, CreateSessionFromModel, const OrtEnv*, const OrtModel*, const OrtSessionOptions*, \
    OrtSession**) \
  X(OrtStatus*, CreateModelEditorSession, const OrtEnv*, const OrtChar*, \
    const OrtSessionOptions*, OrtSession**) \
  X(OrtStatus*, CreateModelEditorSessionFromArray, const OrtEnv*, const void*, size_t, \
    const OrtSessionOptions*, OrtSession**) \
  X(OrtStatus*, SessionGetOpsetForDomain, const OrtSession*, const char*, int*) \
  X(OrtStatus*, ApplyModelToModelEditorSession, OrtSession*, OrtModel*) \
  X(OrtStatus*, FinalizeModelEditorSession, OrtSession*, const OrtSessionOptions*, \
    OrtPrepackedWeightsContainer*)

#define ONWARD_ORT_COMPILE_API(X) \
  X(void, ReleaseModelCompilationOptions, OrtModelCompilationOptions*) \
  X(OrtStatus*, CreateModelCompilationOptionsFromSessionOptions, const OrtEnv*, \
    const OrtSessionOptions*, OrtModelCompilationOptions**) \
  X(OrtStatus*, ModelCompilationOptions_SetInputModelPath, OrtModelCompilationOptions*, \
    const OrtChar*) \
  X(OrtStatus*, ModelCompilationOptions_SetInputModelFromBuffer, OrtModelCompilationOptions*, \
    const void*, size_t) \
  X(OrtStatus*, ModelCompilationOptions_SetOutputModelPath, OrtModelCompilationOptions*, \
    const OrtChar*) \
  X(OrtStatus*, ModelCompilationOptions_SetOutputModelExternalInitializersFile, \
    OrtModelCompilationOptions*, const OrtChar*, size_t) \
  X(OrtStatus*, ModelCompilationOptions_SetOutputModelBuffer, OrtModelCompilationOptions*, \
    OrtAllocator*, void**, size_t*) \
  X(OrtStatus*, ModelCompilationOptions_SetEpContextEmbedMode, OrtModelCompilationOptions*, bool) \
  X(OrtStatus*, CompileModel, const OrtEnv*, const OrtModelCompilationOptions*) \
  X(OrtStatus*, ModelCompilationOptions_SetFlags, OrtModelCompilationOptions*, uint32_t) \
  X(OrtStatus*, ModelCompilationOptions_SetEpContextBinaryInformation, \
    OrtModelCompilationOptions*, const OrtChar*, const OrtChar*) \
  X(OrtStatus*, ModelCompilationOptions_SetGraphOptimizationLevel, OrtModelCompilationOptions*, \
    GraphOptimizationLevel) \
  X(OrtStatus*, ModelCompilationOptions_SetOutputModelWriteFunc, OrtModelCompilationOptions*, \
    OrtWriteBufferFunc, void*) \
  X(OrtStatus*, ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc, \
    OrtModelCompilationOptions*, OrtGetInitializerLocationFunc, void*) \
  X(OrtStatus*, ModelCompilationOptions_SetInputModel, OrtModelCompilationOptions*, \
    const OrtModel*)

#define ONWARD_ORT_INTEROP_API(X) \
  X(OrtStatus*, CreateExternalResourceImporterForDevice, const OrtEpDevice*, \
    OrtExternalResourceImporter**) \
  X(void, ReleaseExternalResourceImporter, OrtExternalResourceImporter*) \
  X(OrtStatus*, CanImportMemory, const OrtExternalResourceImporter*, OrtExternalMemoryHandleType, \
    bool*) \
  X(OrtStatus*, ImportMemory, OrtExternalResourceImporter*, const OrtExternalMemoryDescriptor*, \
    OrtExternalMemoryHandle**) \
  X(void, ReleaseExternalMemoryHandle, OrtExternalMemoryHandle*) \
  X(OrtStatus*, CreateTensorFromMemory, OrtExternalResourceImporter*, \
    const OrtExternalMemoryHandle*, const OrtExternalTensorDescriptor*, OrtValue**) \
  X(OrtStatus*, CanImportSemaphore, const OrtExternalResourceImporter*, OrtExternalSemaphoreType, \
    bool*) \
  X(OrtStatus*, ImportSemaphore, OrtExternalResourceImporter*, \
    const OrtExternalSemaphoreDescriptor*, OrtExternalSemaphoreHandle**) \
  X(void, ReleaseExternalSemaphoreHandle, OrtExternalSemaphoreHandle*) \
  X(OrtStatus*, WaitSemaphore, OrtExternalResourceImporter*, OrtExternalSemaphoreHandle*, \
    OrtSyncStream*, uint64_t) \
  X(OrtStatus*, SignalSemaphore, OrtExternalResourceImporter*, OrtExternalSemaphoreHandle*, \
    OrtSyncStream*, uint64_t) \
  X(OrtStatus*, InitGraphicsInteropForEpDevice, const OrtEpDevice*, \
    const OrtGraphicsInteropConfig*) \
  X(OrtStatus*, DeinitGraphicsInteropForEpDevice, const OrtEpDevice*)

#define ONWARD_ORT_EP_API(X) \
  X(OrtStatus*, CreateEpDevice, OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*, \
    const OrtKeyValuePairs*, OrtEpDevice**) \
  X(void, ReleaseEpDevice, OrtEpDevice*) \
  X(OrtStatus*, EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo*, const OrtNode* const*, \
    size_t, const OrtNodeFusionOptions*) \
  X(OrtStatus*, EpGraphSupportInfo_AddSingleNode, OrtEpGraphSupportInfo*, const OrtNode*) \
  X(const char*, NodeComputeContext_NodeName, const OrtNodeComputeContext*) \
  X(OrtStatus*, EpDevice_AddAllocatorInfo, OrtEpDevice*, const OrtMemoryInfo*) \
  X(const OrtMemoryDevice*, MemoryInfo_GetMemoryDevice, const OrtMemoryInfo*) \
  X(const OrtMemoryDevice*, Value_GetMemoryDevice, const OrtValue*) \
  X(bool, MemoryDevice_AreEqual, const OrtMemoryDevice*, const OrtMemoryDevice*) \
  X(OrtMemoryInfoDeviceType, MemoryDevice_GetDeviceType, const OrtMemoryDevice*) \
  X(OrtDeviceMemoryType, MemoryDevice_GetMemoryType, const OrtMemoryDevice*) \
  X(uint32_t, MemoryDevice_GetVendorId, const OrtMemoryDevice*) \
  X(uint32_t, MemoryDevice_GetDeviceId, const OrtMemoryDevice*) \
  X(const OrtSyncStreamImpl*, SyncStream_GetImpl, const OrtSyncStream*) \
  X(uint64_t, SyncStream_GetSyncId, const OrtSyncStream*) \
  X(uint64_t, GetSyncIdForLastWaitOnSyncStream, const OrtSyncStream*, const OrtSyncStream*) \
  X(OrtStatus*, CreateHardwareDevice, OrtHardwareDeviceType, uint32_t, uint32_t, const char*, \
    const OrtKeyValuePairs*, OrtHardwareDevice**) \
  X(void, ReleaseHardwareDevice, OrtHardwareDevice*) \
  X(OrtStatus*, CreateKernelRegistry, OrtKernelRegistry**) \
  X(void, ReleaseKernelRegistry, OrtKernelRegistry*) \
  X(OrtStatus*, KernelRegistry_AddKernel, OrtKernelRegistry*, const OrtKernelDef*, \
    OrtKernelCreateFunc, void*) \
  X(OrtStatus*, CreateKernelDefBuilder, OrtKernelDefBuilder**) \
  X(void, ReleaseKernelDefBuilder, OrtKernelDefBuilder*) \
  X(OrtStatus*, KernelDefBuilder_SetOperatorType, OrtKernelDefBuilder*, const char*) \
  X(OrtStatus*, KernelDefBuilder_SetDomain, OrtKernelDefBuilder*, const char*) \
  X(OrtStatus*, KernelDefBuilder_SetSinceVersion, OrtKernelDefBuilder*, int, int) \
  X(OrtStatus*, KernelDefBuilder_SetExecutionProvider, OrtKernelDefBuilder*, const char*) \
  X(OrtStatus*, KernelDefBuilder_SetInputMemType, OrtKernelDefBuilder*, size_t, OrtMemType) \
  X(OrtStatus*, KernelDefBuilder_SetOutputMemType, OrtKernelDefBuilder*, size_t, OrtMemType) \
  X(OrtStatus*, KernelDefBuilder_AddTypeConstraint, OrtKernelDefBuilder*, const char*, \
    const OrtDataType* const*, size_t) \
  X(OrtStatus*, KernelDefBuilder_AddInputOutputAliases, OrtKernelDefBuilder*, int const*, \
    int const*, size_t) \
  X(OrtStatus*, KernelDefBuilder_AddInputOutputMutableAliases, OrtKernelDefBuilder*, int const*, \
    int const*, size_t) \
  X(OrtStatus*, KernelDefBuilder_Build, OrtKernelDefBuilder*, OrtKernelDef**) \
  X(void, ReleaseKernelDef, OrtKernelDef*) \
  X(const char*, KernelDef_GetOperatorType, const OrtKernelDef*) \
  X(const char*, KernelDef_GetDomain, const OrtKernelDef*) \
  X(OrtStatus*, KernelDef_GetSinceVersion, const OrtKernelDef*, int*, int*) \
  X(const char*, KernelDef_GetExecutionProvider, const OrtKernelDef*) \
  X(OrtStatus*, KernelDef_GetInputMemType, const OrtKernelDef*, size_t, OrtMemType*) \
  X(OrtStatus*, KernelDef_GetOutputMemType, const OrtKernelDef*, size_t, OrtMemType*) \
  X(OrtStatus*, GetTensorDataType, ONNXTensorElementDataType, const OrtDataType**) \
  X(OrtStatus*, EpGraphSupportInfo_LookUpKernel, OrtEpGraphSupportInfo*, const OrtNode*, \
    const OrtKernelDef**) \
  X(OrtStatus*, SharedPrePackedWeightCache_StoreWeightData, OrtSharedPrePackedWeightCache*, \
    void**, size_t*, size_t) \
  X(OrtStatus*, KernelInfo_GetEp, const OrtKernelInfo*, const OrtEp**) \
  X(OrtStatus*, DeviceEpIncompatibilityDetails_SetDetails, OrtDeviceEpIncompatibilityDetails*, \
    uint32_t, int32_t, const char*) \
  X(OrtStatus*, CreateIfKernel, const OrtKernelInfo*, OrtKernelImpl**) \
  X(OrtStatus*, CreateLoopKernel, const OrtKernelInfo*, OrtLoopKernelHelper*, OrtKernelImpl**) \
  X(OrtStatus*, CreateScanKernel, const OrtKernelInfo*, OrtScanKernelHelper*, OrtKernelImpl**) \
  X(void, ReleaseKernelImpl, OrtKernelImpl*) \
  X(OrtStatus*, GetEnvConfigEntries, OrtKeyValuePairs**) \
  X(OrtStatus*, GetOpSchema, const char*, int, const char*, OrtOpSchema**) \
  X(void, ReleaseOpSchema, OrtOpSchema*) \
  X(OrtStatus*, OpSchema_GetSinceVersion, const OrtOpSchema*, int*) \
  X(OrtStatus*, OpSchema_GetNumInputs, const OrtOpSchema*, size_t*) \
  X(OrtStatus*, OpSchema_GetInputName, const OrtOpSchema*, size_t, const char**) \
  X(OrtStatus*, OpSchema_GetInputTypeConstraint, const OrtOpSchema*, size_t, \
    const OrtOpSchemaTypeConstraint**) \
  X(OrtStatus*, OpSchema_GetNumOutputs, const OrtOpSchema*, size_t*) \
  X(OrtStatus*, OpSchema_GetOutputName, const OrtOpSchema*, size_t, const char**) \
  X(OrtStatus*, OpSchema_GetOutputTypeConstraint, const OrtOpSchema*, size_t, \
    const OrtOpSchemaTypeConstraint**) \
  X(OrtStatus*, OpSchema_GetTypeConstraintCount, const OrtOpSchema*, size_t*) \
  X(OrtStatus*, OpSchema_GetTypeConstraint, const OrtOpSchema*, size_t, \
    const OrtOpSchemaTypeConstraint**) \
  X(OrtStatus*, OpSchemaTypeConstraint_GetTypeParamName, const OrtOpSchemaTypeConstraint*, \
    const char**) \
  X(OrtStatus*, OpSchemaTypeConstraint_GetAllowedTypes, const OrtOpSchemaTypeConstraint*, \
    const char* const**, size_t*) \
  X(OrtStatus*, OpSchemaTypeConstraint_GetInputIndices, const OrtOpSchemaTypeConstraint*, \
    const size_t**, size_t*) \
  X(OrtStatus*, OpSchemaTypeConstraint_GetOutputIndices, const OrtOpSchemaTypeConstraint*, \
    const size_t**, size_t*) \
  X(OrtStatus*, CreateProfilingEvent, OrtProfilingEventCategory, int32_t, int32_t, const char*, \
    int64_t, int64_t, const char* const*, const char* const*, size_t, OrtProfilingEvent**) \
  X(void, ReleaseProfilingEvent, OrtProfilingEvent*) \
  X(OrtStatus*, ProfilingEvent_GetCategory, const OrtProfilingEvent*, OrtProfilingEventCategory*) \
  X(OrtStatus*, ProfilingEvent_GetName, const OrtProfilingEvent*, const char**) \
  X(OrtStatus*, ProfilingEvent_GetTimestampUs, const OrtProfilingEvent*, int64_t*) \
  X(OrtStatus*, ProfilingEvent_GetDurationUs, const OrtProfilingEvent*, int64_t*) \
  X(OrtStatus*, ProfilingEvent_GetArgValue, const OrtProfilingEvent*, const char*, const char**) \
  X(OrtStatus*, ProfilingEventsContainer_AddEvents, OrtProfilingEventsContainer*, \
    const OrtProfilingEvent* const*, size_t)
// clang-format on
