// The tables that a plug-in provider fills in, as far as Onward reads them. Each has only the
// fields of its `ort_version_supported`. Slots that Onward never calls are plain pointers.
#pragma once

#include "ort_api/abi/types.h"

namespace onward::ort {

struct OrtDataTransferImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtDataTransferImpl*);
  bool (*CanCopy)(const OrtDataTransferImpl*, const OrtMemoryDevice*, const OrtMemoryDevice*);
  OrtStatus* (*CopyTensors)(OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets,
                            OrtSyncStream**, size_t count);
};

struct OrtNodeFusionOptions {
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
  uint32_t ort_version_supported;
  OrtStatus* (*CreateState)(OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state);
  OrtStatus* (*Compute)(OrtNodeComputeInfo*, void* state, OrtKernelContext*);
  void (*ReleaseState)(OrtNodeComputeInfo*, void* state);
};

struct OrtKernelImpl {
  uint32_t ort_version_supported;
  uint32_t flags;
  OrtStatus* (*Compute)(OrtKernelImpl*, OrtKernelContext*);
  void (*Release)(OrtKernelImpl*);
  OrtStatus* (*PrePackWeight)(OrtKernelImpl*, const OrtValue*, int input, OrtAllocator*,
                              OrtSharedPrePackedWeightCache*, bool* is_packed);
};

struct OrtEp {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEp*);
  OrtStatus* (*GetCapability)(OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*);
  // The rest came with version 23.
  OrtStatus* (*Compile)(OrtEp*, const OrtGraph**, const OrtNode** fused_nodes, size_t count,
                        OrtNodeComputeInfo**, OrtNode** context_nodes);
  void (*ReleaseNodeComputeInfos)(OrtEp*, OrtNodeComputeInfo**, size_t count);
  void* GetPreferredDataLayout;
  void* ShouldConvertDataLayoutForOp;
  OrtStatus* (*SetDynamicOptions)(OrtEp*, const char* const* keys, const char* const* values,
                                  size_t count);
  OrtStatus* (*OnRunStart)(OrtEp*, const OrtRunOptions*);
  OrtStatus* (*OnRunEnd)(OrtEp*, const OrtRunOptions*, bool synchronizes);
  OrtStatus* (*CreateAllocator)(OrtEp*, const OrtMemoryInfo*, OrtAllocator**);
  void* CreateSyncStreamForDevice;
  void* GetCompiledModelCompatibilityInfo;
  // These came with version 24.
  OrtStatus* (*GetKernelRegistry)(OrtEp*, const OrtKernelRegistry**);
  OrtStatus* (*IsConcurrentRunSupported)(OrtEp*, bool*);
  // This came with version 25.
  OrtStatus* (*Sync)(OrtEp*);
};

struct OrtEpFactory {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEpFactory*);
  const char* (*GetVendor)(const OrtEpFactory*);
  OrtStatus* (*GetSupportedDevices)(OrtEpFactory*, const OrtHardwareDevice* const*, size_t count,
                                    OrtEpDevice** found, size_t room, size_t* found_count);
  OrtStatus* (*CreateEp)(OrtEpFactory*, const OrtHardwareDevice* const*,
                         const OrtKeyValuePairs* const* metadata, size_t count,
                         const OrtSessionOptions*, const OrtLogger*, OrtEp**);
  void (*ReleaseEp)(OrtEpFactory*, OrtEp*);
  // The rest came with version 23.
  void* GetVendorId;
  const char* (*GetVersion)(const OrtEpFactory*);
  void* ValidateCompiledModelCompatibilityInfo;
  OrtStatus* (*CreateAllocator)(OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                                OrtAllocator**);
  void (*ReleaseAllocator)(OrtEpFactory*, OrtAllocator*);
  OrtStatus* (*CreateDataTransfer)(OrtEpFactory*, OrtDataTransferImpl**);
};

// A library exports functions of these types, by these names.
using CreateEpFactories = OrtStatus*(const char* name, const OrtApiBase*, const OrtLogger*,
                                     OrtEpFactory** made, size_t room, size_t* count);
using ReleaseEpFactory = OrtStatus*(OrtEpFactory*);

}  // namespace onward::ort
