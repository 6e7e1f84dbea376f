"""Have the real cuDNN plan the graphs that the double of CUDA has logged.

Given a GPU's properties, cuDNN chooses an engine and compiles its kernels without the GPU.
"""

import contextlib
import ctypes
import json
import sys
from pathlib import Path

ENGINE, CONFIG, HEURISTICS, PLAN, DEVICE = 2, 3, 4, 5, 38
"""These are kinds of descriptor."""
BOOLEAN, INT64, DOUBLE, POINTER, MODE, NOTE, DESCRIPTOR, CHAR = 2, 3, 5, 6, 8, 11, 15, 24
"""These are types of attribute. Any that is not in SIZES takes four bytes."""
SIZES = {BOOLEAN: 1, CHAR: 1, INT64: 8, DOUBLE: 8, POINTER: 8, DESCRIPTOR: 8}
HEURISTICS_MODE, HEURISTICS_GRAPH, HEURISTICS_RESULTS, HEURISTICS_DEVICE = 200, 201, 202, 204
CONFIG_ENGINE, PLAN_CONFIG, PLAN_DEVICE, ENGINE_NOTES, DEVICE_JSON = 300, 401, 407, 1303, 2702
RANKED, FALLBACK, VARIES = 3, 2, 4

cudnn = ctypes.CDLL("libcudnn.so.9")


def succeed(status):
    if status != 0:
        message = ctypes.create_string_buffer(1000)
        cudnn.cudnnGetLastErrorString(message, ctypes.c_size_t(len(message)))
        raise ValueError(f"{status}: {message.value.decode()}")


def create(kind):
    handle = ctypes.c_void_p()
    succeed(cudnn.cudnnBackendCreateDescriptor(kind, ctypes.byref(handle)))
    return handle.value


def describe(kind, *attributes):
    handle = ctypes.c_void_p(create(kind))
    for name, its_type, values in attributes:
        numbers = (describe(*each) if isinstance(each, list) else each for each in values)
        packed = b"".join(each.to_bytes(SIZES.get(its_type, 4), "little") for each in numbers)
        count = ctypes.c_int64(len(values))
        succeed(cudnn.cudnnBackendSetAttribute(handle, name, its_type, count, packed))
    succeed(cudnn.cudnnBackendFinalize(handle))
    return handle.value


def read(handle, name, its_type, room):
    count = ctypes.c_int64()
    most = ctypes.c_int64(len(room))
    status = cudnn.cudnnBackendGetAttribute(
        ctypes.c_void_p(handle), name, its_type, most, ctypes.byref(count), room
    )
    return room[: count.value] if status == 0 else []


def read_descriptors(handle, name, kind, most):
    room = (ctypes.c_void_p * most)(*(create(kind) for _ in range(most)))
    return read(handle, name, DESCRIPTOR, room)


def describe_gpu(capability):
    """The sizes are about those of an A100 or an H100."""
    shared = {75: 65_536, 80: 166_912, 90: 232_448}[capability]
    facts = {"deviceVer": capability * 10, "deviceName": "Double", "driverVer": 13_000}
    facts |= {"multiProcessorCount": 108, "warpSize": 32, "maxCtasPerSM": 32}
    facts |= {"maxSharedMemoryPerBlock": 49_152, "maxSharedMemoryPerBlockOptin": shared}
    facts |= {"oversizedSharedMemoryPerBlock": 0, "reservedSharedMemoryPerBlock": 1024}
    facts |= {"maxRegistersPerSM": 65_536, "regsPerBlock": 65_536, "maxThreadsPerSM": 2048}
    facts |= {"maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64]}
    facts |= {"maxGridSize": [2**31 - 1, 65_535, 65_535], "totalGlobalMem": 80 << 30}
    facts |= {"pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0, "supportCoopLaunch": 1}
    facts |= {"smClockRateKHz": 1_410_000, "memClockRateKHz": 1_593_000}
    facts |= {"memoryBusWidth": 5120, "l2CacheSize": 40 << 20}
    return describe(DEVICE, (DEVICE_JSON, CHAR, json.dumps(facts).encode()))


def make_plan(graph, gpu):
    """Raise an error unless cuDNN can plan the graph, with an engine whose results repeat."""
    for mode in (RANKED, FALLBACK):
        try:
            heuristics = describe(
                HEURISTICS,
                (HEURISTICS_GRAPH, DESCRIPTOR, [graph]),
                (HEURISTICS_MODE, MODE, [mode]),
                (HEURISTICS_DEVICE, DESCRIPTOR, [gpu]),
            )
        except ValueError:
            continue
        for config in read_descriptors(heuristics, HEURISTICS_RESULTS, CONFIG, 64):
            (engine,) = read_descriptors(config, CONFIG_ENGINE, ENGINE, 1)
            if VARIES in read(engine, ENGINE_NOTES, NOTE, (ctypes.c_int * 32)()):
                continue
            with contextlib.suppress(ValueError):
                return describe(
                    PLAN, (PLAN_CONFIG, DESCRIPTOR, [config]), (PLAN_DEVICE, DESCRIPTOR, [gpu])
                )
    raise ValueError("no engine")


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        try:
            make_plan(
                describe(*json.loads(path.read_text())), describe_gpu(int(path.stem.split("-")[2]))
            )
            print("PASS", path.name)
        except ValueError as error:
            print("FAIL", path.name, error)
