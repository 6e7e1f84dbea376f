"""Seeds for tests/fuzz/table.cpp. Each line is a call, as tests/fuzz/caller.h describes."""

import struct

OPTIONS = """CreateSessionOptions
SetSessionGraphOptimizationLevel 0 1
AddSessionConfigEntry 0 session.set_denormal_as_zero 1
AddSessionConfigEntry 0 session.qdq_matmulnbits_accuracy_level 4
AddSessionConfigEntry 0 ep.cpuexecutionprovider.use_arena 0
GetSessionConfigEntry 0 session.set_denormal_as_zero 2
SessionOptionsAppendExecutionProvider 0 CPU use_arena,x 1,2
AddFreeDimensionOverrideByName 0 n 3
AddFreeDimensionOverride 0 data_batch 3"""
ROWS = "CreateTensorAsOrtValue 0 3,2 1"
STRINGS = """CreateTensorAsOrtValue 0 2 8
FillStringTensor 0 a,bc"""
MAP = """CreateTensorAsOrtValue 0 2 7
CreateTensorAsOrtValue 1 2 1
CreateValue 1,0 3"""
PORTS = """SessionGetInputName 0 0 0
SessionGetOutputTypeInfo 0 0
SessionGetInputTypeInfo 0 0"""
BOUND = """CreateIoBinding 0
BindInput 0 x 0
CreateCpuMemoryInfo 0 0
BindOutputToDevice 0 y 0
BindOutput 0 x 0
RunWithBinding 0 null 0
GetBoundOutputNames 0 0
GetBoundOutputValues 0 1
GetTypeInfo 0"""
GRAPH = """CreateTensorTypeAndShapeInfo
SetTensorElementType 0 1
SetDimensions 0 -1,2
SetSymbolicDimensions 0 n,
CreateTensorTypeInfo 0
CreateGraph
CreateValueInfo x 0
SetGraphInputs 0 0
CreateValueInfo z 0
SetGraphOutputs 0 0
CreateTensorAsOrtValue 0 1,2 1
AddInitializerToGraph 0 v 0 0
CreateOpAttr axis 1 0
ReadOpAttr 0 1 8
CreateNode Concat ai.onnx x,v z 0
AddNodeToGraph 0 0
CreateModel ai.onnx 21
AddGraphToModel 0 0"""

PROGRAMS = [
    f"""{OPTIONS}
{ROWS}
CreateSessionFromArray 0 0 0
{PORTS}
CastTypeInfoToTensorInfo 0
GetDimensions 0 2
GetSymbolicDimensions 0 2
SessionGetMemoryInfoForInputs 0 1
Run 0 null x 0 y,x
TensorAt 0 2,1""",
    """CreateSessionOptions
CreateCpuMemoryInfo 0 0
CreateTensorWithDataAsOrtValue 0 8 2 1
AddExternalInitializers 0 w 0
AddSessionConfigEntry 0 session.optimized_model_external_initializers_min_size_in_bytes 4
SetOptimizedModelFilePath 0
EnableProfiling 0
CreateSessionFromArray 0 0 0
CreateTensorWithDataAndDeleterAsOrtValue 16 2,2 1
CreateTensorAsOrtValue 1 2,2 1
CopyTensors 0 1 0
CreateRunOptions
RunOptionsEnableProfiling 0
RunAsync 0 0 x 1 y 0
SessionEndProfiling 0 0""",
    f"""{STRINGS}
GetResizedStringTensorElementBuffer 0 1 3
FillStringTensorElement 0 d 0
GetStringTensorElement 0 1 3
GetStringTensorContent 0 4 2""",
    """CreateMemoryInfo Cpu 0 0 0
CreateMemoryInfo_V2 own 1 4318 0 5 64 0
CreateSessionFromArray 0 0 null
CreateAllocator 0 0
RegisterAllocator 0 0
AllocatorAlloc 0 64
CreateTensorAsOrtValue 0 2,2 9
GetTensorMutableData 0 1
UnregisterAllocator 0 0""",
    f"""{GRAPH}
CreateSessionFromModel 0 0 null
{ROWS}
Run 0 null x 0 z""",
    f"""CreateModelEditorSessionFromArray 0 0 null
{GRAPH}
SessionGetOpsetForDomain 0 ai.onnx
ApplyModelToModelEditorSession 0 0
FinalizeModelEditorSession 0 null
{ROWS}
Run 0 null x 0 z""",
    f"""{ROWS}
CreateSessionFromArray 0 1 null
SessionGetOutputTypeInfo 0 0
CastTypeInfoToSequenceTypeInfo 0
GetSequenceElementType 0
CastTypeInfoToMapTypeInfo 0
GetMapValueType 0
Run 0 null x 0 y
GetValue 0 2 0
GetValue 0 1 1
CreateValue 1,1 2""",
]
FEEDS = {
    0: ROWS,
    2: MAP,
    3: STRINGS,
    4: "CreateTensorAsOrtValue 0 3 22",
    5: f"{ROWS}\nCreateValue 0,0 2",
    6: ROWS,
}
"""Makes the input of each model, by its number."""
ADAPTED = """CreateRunOptions
RunOptionsAddActiveLoraAdapter 0 0
ReleaseLoraAdapter 0
CreateSessionFromArray 0 0 null
CreateTensorAsOrtValue 0 3,2 1
Run 0 0 x 0 y"""


def adapter():
    """Returns a FlatBuffer with one parameter. Each offset counts from its own place."""
    start = struct.pack("<I4s", 20, b"TORT")
    root = struct.pack("<6H3I", 12, 12, 4, 0, 0, 8, 12, 1, 4)
    parameters = struct.pack("<2I", 1, 16)
    parameter = struct.pack("<6H5I", 12, 20, 4, 8, 12, 16, 12, 16, 20, 1, 24)
    return start + root + parameters + parameter + struct.pack("<I4sIqI2f", 1, b"w", 1, 2, 8, 3, 4)


def programs():
    for program in PROGRAMS:
        yield program.encode()
    for model, feed in FEEDS.items():
        start = f"CreateSessionFromArray 0 {model} null\n{PORTS}\n{feed}"
        yield f"{start}\nRun 0 null x 0 y\nRun 0 null x 1 y 0".encode()
        yield f"{start}\n{BOUND}".encode()
    for reader in ("CreateLoraAdapter", "CreateLoraAdapterFromArray"):
        yield f"{reader}\n{ADAPTED}\n\n".encode() + adapter()
