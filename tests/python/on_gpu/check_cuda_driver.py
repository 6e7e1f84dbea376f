"""The CUDA driver layer, against the double. That aborts the process at any misuse."""

import ctypes
import gc
import os
import signal
from pathlib import Path

import numpy as np
import onward
import pytest
from gpus import CUDA, DOUBLE, NVRTC, run_onward, run_python
from helpers import assert_close, floats, load, parse
from on_device import load_on_device
from onward import OrtValue, errors

double = ctypes.CDLL(DOUBLE / "libcuda.so.1")
double.double_count.restype = ctypes.c_int64


def count(what):
    return double.double_count(what.encode())


def inject(function, error, after=0, times=1):
    double.double_inject(function.encode(), after, times, error)


@pytest.fixture
def network(rng):
    """It uses cuDNN, cuBLASLt and a kernel of ours. With its inputs, and the CPU's outputs."""
    graph = """(float[n, 2, 6, 6] x) => (float[n, 5] y) {
        c = Conv(x, filters) r = Relu(c) f = Flatten(r) y = MatMul(f, weights) }"""
    model = parse(graph, filters=floats(rng, 3, 2, 3, 3), weights=floats(rng, 48, 5))
    inputs = {"x": floats(rng, 2, 2, 6, 6)}
    return model, inputs, load(model).run(None, inputs)


@pytest.fixture
def nothing_leaks(network):
    """A stream, and the record of its faults, stay for later runs."""
    load_on_device(network[0]).run(None, network[1])
    gc.collect()
    before = count("bytes"), count("objects")
    yield
    gc.collect()
    assert (count("bytes"), count("objects"), count("contexts")) == (*before, 0)


@pytest.mark.usefixtures("nothing_leaks")
def test_a_steady_run_only_copies_and_launches(network):
    model, inputs, expected = network
    session = load_on_device(model)
    session.run(None, inputs)
    names = ("cuMemAlloc_v2", "cuMemFree_v2", "cuStreamCreate", "cuModuleLoadData")
    names += ("cudnnConvolutionForward", "cuLaunchKernel", "cublasLtMatmul")
    before = np.array([*map(count, names)])
    assert_close(session.run(None, inputs), expected)
    assert ([*map(count, names)] - before).tolist() == [0, 0, 0, 0, 1, 1, 1]


@pytest.mark.usefixtures("nothing_leaks")
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("cuMemAlloc_v2", 2, r"allocating \d+ bytes on cuda:0 .*out of memory; use smaller"),
        ("cuLaunchKernel", 701, "Relu node.*CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
        ("cuMemcpyHtoDAsync_v2", 999, "cuMemcpyHtoDAsync_v2 failed with error 999"),
        ("cuMemcpyDtoHAsync_v2", 999, "cuMemcpyDtoHAsync_v2 failed with error 999"),
        ("cublasLtMatmul", 13, "CUBLAS_STATUS_EXECUTION_FAILED"),
        ("cublasLtMatrixLayoutCreate", 3, "making a descriptor"),
        ("cudnnConvolutionForward", 5000, "Conv node.*CUDNN_STATUS_EXECUTION_FAILED"),
    ],
)
def test_a_failure_at_any_call_is_an_error_that_harms_nothing(function, error, message, network):
    model, inputs, expected = network
    before = count(function)
    load_on_device(model).run(None, inputs)
    calls = count(function) - before
    assert calls > 0
    for after in range(calls):
        inject(function, error, after, times=100)
        sessions = []

        def load_and_run(sessions=sessions):
            sessions.append(load_on_device(model))
            sessions[0].run(None, inputs)

        with pytest.raises(errors.Fail, match=message):
            load_and_run()
        inject(function, 0)
        for session in sessions:
            assert_close(session.run(None, inputs), expected)


def test_idle_memory_is_given_up_when_the_gpu_is_full(network):
    model, inputs, expected = network
    session = load_on_device(model)
    session.run(None, {"x": np.tile(inputs["x"], (50, 1, 1, 1))})
    held = count("bytes")
    inject("cuMemAlloc_v2", 2)
    assert_close(session.run(None, inputs), expected)
    assert count("bytes") < held


@pytest.mark.parametrize(
    "function", ["cublasLtMatmulAlgoGetHeuristic", "cudnnGetConvolutionForwardAlgorithm_v7"]
)
def test_our_kernels_serve_where_a_library_declines(function, network):
    model, inputs, expected = network
    inject(function, 15)
    before = count("cuLaunchKernel")
    assert_close(load_on_device(model).run(None, inputs), expected)
    assert count("cuLaunchKernel") == before + 2


def test_precision_is_lowered_only_when_asked(network):
    model, inputs, (expected,) = network

    def error(session):
        return np.abs(session.run(None, inputs)[0] - expected).max() / np.abs(expected).max()

    bf16 = onward.SessionOptions(precision="bf16")
    assert error(load_on_device(model)) < 1e-5 < error(load_on_device(model, use_tf32=True)) < 1e-2
    assert 1e-4 < error(onward.InferenceSession(model.SerializeToString(), bf16, [CUDA])) < 0.1


def test_onnxruntimes_usual_options(network):
    model, inputs, expected = network
    settings = {"arena_extend_strategy": "kNextPowerOfTwo", "gpu_mem_limit": 2 * 1024**3}
    settings |= {"cudnn_conv_algo_search": "EXHAUSTIVE", "do_copy_in_default_stream": True}
    assert_close(load_on_device(model, device_id=1, **settings).run(None, inputs), expected)


def test_a_users_stream_is_waited_for_and_their_context_kept():
    value = OrtValue.ortvalue_from_numpy(np.zeros(2, np.float32), "cuda")
    theirs, stream, ones = ctypes.c_void_p(), ctypes.c_void_p(), np.ones(2, np.float32)
    double.cuDevicePrimaryCtxRetain(ctypes.byref(theirs), 100)
    double.cuCtxPushCurrent_v2(theirs)
    double.cuStreamCreate(ctypes.byref(stream), 1)
    addresses = map(ctypes.c_uint64, (value.data_ptr(), ones.ctypes.data, ones.nbytes))
    double.cuMemcpyHtoDAsync_v2(*addresses, stream)
    model = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")
    session = load_on_device(model, user_compute_stream=stream.value)
    assert session.run(None, {"x": value})[0].tolist() == [-1, -1]
    assert load_on_device(model, device_id=1).run(None, {"x": value})[0].tolist() == [-1, -1]
    popped = ctypes.c_void_p()
    double.cuCtxPopCurrent_v2(ctypes.byref(popped))
    assert (popped.value, count("contexts")) == (theirs.value, 0)


def test_pointers_are_checked_and_need_not_be_aligned(network):
    model, inputs, expected = network
    session, x = load_on_device(model), inputs["x"]
    binding = session.io_binding()
    shifted = OrtValue.ortvalue_from_numpy(np.append(np.float32(0), x), "cuda")
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, shifted.data_ptr() + 4)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), expected)
    with pytest.raises(errors.InvalidArgument, match="not all GPU memory"):
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(errors.InvalidArgument, match="they are on cuda:0"):
        binding.bind_input("x", "cuda", 1, np.float32, x.shape, shifted.data_ptr())


PROGRAM = f"""
import ctypes, numpy as np, onward
double = ctypes.CDLL("{DOUBLE / "libcuda.so.1"}")
make = lambda: onward.OrtValue.ortvalue_from_shape_and_type([4], np.float32, "cuda")
value = make()
"""


def test_kernels_are_cached_on_disk_and_a_damaged_one_is_made_again(tmp_path):
    def compilations(cache=tmp_path):
        script = PROGRAM + "print(double.double_count(b'nvrtcCompileProgram'))"
        return run_python("-c", script, ONWARD_CACHE=cache)

    assert [compilations(), compilations()] == [(0, "1\n"), (0, "0\n")]
    (entry,) = (tmp_path / "cuda").iterdir()
    whole = entry.read_bytes()
    for damaged in (whole[:-9], whole[:-2] + b"x\0", b""):
        entry.write_bytes(damaged)
        assert compilations() == (0, "1\n")
        assert entry.read_bytes() == whole
    assert compilations(entry / "not a folder") == (0, "1\n")


@pytest.mark.parametrize(("handler", "status"), [("SIG_IGN", 0), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_cache_entry_outlasts_a_write_that_fails_or_is_killed(handler, status, tmp_path):
    own = {"ONWARD_CACHE": tmp_path, "DOUBLE_FOLDER": tmp_path}
    assert run_python("-c", PROGRAM, **own) == (0, "")
    (entry,) = (tmp_path / "cuda").iterdir()
    entry.write_bytes(b"outdated")
    limit = f"""import resource, signal
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, -1))
"""
    assert run_python("-c", limit + PROGRAM, **own)[0] == status
    assert [path.read_bytes() for path in entry.parent.iterdir()] == [b"outdated"]


def test_a_kernel_that_crashes_says_to_restart():
    script = """double.double_inject(b"cuStreamSynchronize", 0, 1, 719)
for _ in range(2):
    try: make()
    except onward.errors.Fail as error: print(error)"""
    status, output = run_python("-c", PROGRAM + script)
    assert (status, output.count("cannot be used again until the process restarts")) == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("double.cuMemFree_v2(pointer)", "no context is current"),
        ("push(101); double.cuMemFree_v2(pointer)", "another context's"),
        ("push(100); double.cuMemFree_v2(pointer); double.cuMemFree_v2(pointer)", "no allocation"),
        (
            "push(100); double.cuLaunchKernel(None, 1, 1, 1, 1025, 1, 1, 0, None, None, None)",
            "block",
        ),
        ("push(100); double.cuLaunchKernel(None, 0, 1, 1, 1, 1, 1, 0, None, None, None)", "grid"),
    ],
)
def test_the_double_catches_misuse(call, message):
    script = """pointer, context = ctypes.c_uint64(value.data_ptr()), ctypes.c_void_p()
def push(device):
    double.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    double.cuCtxPushCurrent_v2(context)
"""
    status, output = run_python("-c", PROGRAM + script + call)
    assert status == -signal.SIGABRT
    assert message in output


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({}, "Device 1: Double 90, 1024 MiB, compute capability 9.0"),
        ({"DOUBLE_DEVICES": ""}, "finds no GPU\n  Remedy: check nvidia-smi"),
        ({"DOUBLE_DRIVER": "11080"}, "is for CUDA 11.8\n  Remedy: update"),
        ({"DOUBLE_DRIVER": "12040"}, 'Remedy: install it with: pip install "onward[cuda12]"'),
        ({"DOUBLE_DEVICES": "61"}, "libnvrtc.so.12 was not found in"),
        ({"DOUBLE_DEVICES": "990"}, "which this NVRTC cannot compile for"),
    ],
)
def test_what_the_providers_command_says(environment, message):
    assert message in run_onward("providers", **environment)[1]


def test_each_library_is_named_when_it_is_missing_or_broken(tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(DOUBLE / "libcuda.so.1")
    for name in ("libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"):
        output = run_onward("providers", ONWARD_LIBRARY_PATH=tmp_path)[1]
        assert f"{name} was not found in {tmp_path}" in output
        assert 'pip install "onward[cuda]"' in output
        (tmp_path / name).write_text("no library")
        assert (
            f"cannot load the library '{tmp_path / name}'"
            in run_onward("providers", ONWARD_LIBRARY_PATH=tmp_path)[1]
        )
        (tmp_path / name).unlink()
        (tmp_path / name).symlink_to(DOUBLE / name)
    assert f"{CUDA}: available" in run_onward("providers", ONWARD_LIBRARY_PATH=tmp_path)[1]


def test_nvidias_wheels_are_found_with_no_library_path(tmp_path):
    """NVRTC's is the real wheel. The other two lie where theirs would."""
    for path in (
        "driver/libcuda.so.1",
        "nvidia/cu13/lib/libcublasLt.so.13",
        "nvidia/cudnn/lib/libcudnn.so.9",
    ):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_bytes((DOUBLE / Path(path).name).read_bytes())
    search = f"{tmp_path / 'driver'}{os.pathsep}"
    output = run_onward(
        "providers", ONWARD_LIBRARY_PATH=search, PYTHONPATH=tmp_path, LD_LIBRARY_PATH=""
    )[1]
    assert f"{CUDA}: available" in output
    assert f"Library: {NVRTC}" in output
    assert output.count(f"Library: {tmp_path}/nvidia/") == 2
