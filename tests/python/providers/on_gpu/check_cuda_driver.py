"""The CUDA driver layer, against the double. That aborts the process at any misuse."""

import ctypes
import gc
import os
import signal
from pathlib import Path

import numpy as np
import onward
import pytest
from on_device import load_on_device, traced
from on_double import count, counting, double, inject
from onward import OrtValue, errors

from support.gpus import CUDA, DOUBLE, real_nvrtc, run_onward, run_python
from support.helpers import assert_close, floats, load, parse


@pytest.fixture
def network(rng):
    """Return a model that uses cuDNN, cuBLASLt and a kernel of ours, its inputs and its outputs."""
    graph = """(float[n, 2, 6, 6] x) => (float[n, 5] y) {
        c = Conv(x, filters) r = Tanh(c) f = Flatten(r) y = MatMul(f, weights) }"""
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
    session = load_on_device(model, enable_cuda_graph=False)
    launches = ("cudnnBackendExecute", "cuLaunchKernel", "cublasLtMatmul", "cuStreamSynchronize")
    waste = ("cuMemAlloc_v2", "cuMemFree_v2", "cuStreamCreate", "cuModuleLoadData")
    session.run(None, inputs)
    for _ in range(3):
        with counting(*launches, *waste, "cuGraphLaunch", "pageable bytes") as counts:
            assert_close(session.run(None, inputs), expected)
        assert counts == dict.fromkeys(launches, 1)


@pytest.mark.usefixtures("nothing_leaks")
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("cuMemAlloc_v2", 2, r"allocating \d+ bytes on cuda:0 .*out of memory; use smaller"),
        ("cuLaunchKernel", 701, "Tanh node.*CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
        ("cuMemcpyHtoDAsync_v2", 999, "cuMemcpyHtoDAsync_v2 failed with error 999"),
        ("cuMemcpyDtoHAsync_v2", 999, "cuMemcpyDtoHAsync_v2 failed with error 999"),
        ("cublasLtMatmul", 13, "CUBLAS_STATUS_EXECUTION_FAILED"),
        ("cublasLtMatrixLayoutCreate", 3, "making a descriptor"),
        ("cudnnBackendExecute", 5000, "Conv node.*CUDNN_STATUS_EXECUTION_FAILED"),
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


REFUSALS = [
    ("cublasLtMatmulAlgoGetHeuristic", "cuBLASLt answers CUBLAS_STATUS_NOT_SUPPORTED"),
    ("cudnnBackendFinalize", "cuDNN answers CUDNN_STATUS_"),
]


@pytest.mark.parametrize(("function", "reason"), REFUSALS)
def test_our_kernels_serve_where_a_library_declines_with_one_warning(
    function, reason, network, capfd
):
    model, inputs, expected = network
    inject(function, 15)
    session = load_on_device(model)
    for _ in range(3):
        assert_close(session.run(None, inputs), expected)
    assert capfd.readouterr().err.count(reason) == 1
    (node,) = (node for node in traced(session, inputs) if "refusal" in node)
    assert node["refusal"].startswith(reason)
    assert node["kernels"].startswith("onward_")


def test_our_kernels_train_in_mixed_precision_where_cudnn_has_no_engine():
    """The numbers are cuDNN's for the three convolutions."""
    flags = ["-m", "pytest", "-qs", "-k", "gradients_of_float32 and bf16 and image"]
    training = Path(__file__).with_name("check_training.py")
    status, output = run_python(*flags, training, DOUBLE_CUDNN_LACKS="10 11 12")
    assert (status, "1 passed" in output) == (0, True), output
    assert output.count("stands in for a library: cuDNN offers no engine") == 1


def test_the_check_command_fails_where_a_library_should_have_done_the_work():
    """cuDNN is asked twice: with the convolution's epilogue, and without."""
    script = f"""import ctypes, runpy
for times, function in enumerate({[function.encode() for function, _ in REFUSALS]}, 1):
    ctypes.CDLL("{DOUBLE / "libcuda.so.1"}").double_inject(function, 0, times, 15)
runpy.run_module("onward", run_name="__main__")"""
    status, output = run_python("-c", script, "check", "cuda", "--quick")
    products, convolutions = (line for line in output.splitlines() if line.startswith("FAIL"))
    assert products.startswith("FAIL products, float32: a library should have done a Product, but")
    assert REFUSALS[0][1] in products
    assert REFUSALS[1][1] in convolutions
    assert f"   1 Product by onward_product: {REFUSALS[0][1]}\n" in output
    assert "   5 Product by cuBLASLt\n" in output
    assert status == 1


def test_cudnn_is_allowed_a_workspace_that_grows_with_the_batch(network, rng, monkeypatch, capfd):
    monkeypatch.setenv("DOUBLE_CUDNN_WORKSPACE", str((128 << 20) + 100_000))
    session, before = load_on_device(network[0]), count("cudnnBackendExecute")
    for batch, calls in ((200, 1), (2, 1)):
        inputs = {"x": floats(rng, batch, 2, 6, 6)}
        assert_close(session.run(None, inputs), load(network[0]).run(None, inputs))
        assert count("cudnnBackendExecute") == before + calls
    assert "cuDNN's engines need too much memory" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("batch", "calls"), [(65_000, 1), (65_536, 2), (2 * 65_472, 2), (140_001, 3)]
)
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_batch_too_long_for_one_grid_is_split(batch, calls, is_shared, rng):
    model = parse("(float[m, 1, 3] a, float[n, 3, 2] b) => (float[n, 1, 2] y) { y = MatMul(a, b) }")
    a, b = floats(rng, 1 if is_shared else batch, 1, 3), floats(rng, batch, 3, 2)
    before = count("cublasLtMatmul")
    assert_close(load_on_device(model).run(None, {"a": a, "b": b}), [a @ b])
    assert count("cublasLtMatmul") == before + calls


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


@pytest.mark.parametrize("error", [700, 702, 710, 714, 715, 716, 717, 718, 719, 701])
def test_an_error_that_lasts_says_to_restart(error, network):
    inject("cuLaunchKernel", error)
    with pytest.raises(errors.Fail) as raised:
        load_on_device(network[0]).run(None, network[1])
    assert ("until the process restarts" in str(raised.value)) == (error != 701)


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
        ({"DOUBLE_DRIVER": "12040"}, "Remedy: install the extra 'cuda12' with: pip install"),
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
        assert "install the extra 'cuda' with: pip install" in output
        (tmp_path / name).write_text("no library")
        assert (
            f"cannot load the library '{tmp_path / name}'"
            in run_onward("providers", ONWARD_LIBRARY_PATH=tmp_path)[1]
        )
        (tmp_path / name).unlink()
        (tmp_path / name).symlink_to(DOUBLE / name)
    assert f"{CUDA}: available" in run_onward("providers", ONWARD_LIBRARY_PATH=tmp_path)[1]


def folder_with(folder, *names):
    for name in ("libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", *names):
        (folder / name).symlink_to(DOUBLE / "libcuda.so.1")
    return folder


@pytest.mark.parametrize(
    ("names", "environment", "trouble"),
    [
        ([], {}, "libcudnn.so.9 was not found"),
        (["libcudnn.so.9"], {"DOUBLE_CUDNN_CUDA": "12080"}, "this cuDNN is for CUDA 12, but"),
        (["libcudnn.so.9", "libcublasLt.so.12"], {"DOUBLE_CUDNN_CUDA": "12080"}, None),
        (
            ["libcudnn.so.9", "libnvrtc.so.12", "libcublasLt.so.12"],
            {"DOUBLE_DRIVER": "12080"},
            "this cuDNN is for CUDA 13, but",
        ),
    ],
    ids=["missing", "without its cuBLASLt", "with its cuBLASLt", "too new for the driver"],
)
def test_our_kernels_stand_in_for_a_cudnn_that_is_missing_or_unfit(
    names, environment, trouble, network, tmp_path
):
    model, inputs, (expected,) = network
    environment = environment | {"ONWARD_LIBRARY_PATH": folder_with(tmp_path, *names)}
    script = f"""{PROGRAM}
session = onward.InferenceSession({model.SerializeToString()}, providers=["{CUDA}"])
np.save("{tmp_path}/y", session.run(None, {{"x": {inputs["x"].tolist()}}})[0])
print([double.double_count(name) for name in (b"cublasLtMatmul", b"cudnnBackendExecute")])
print(onward.get_provider_status()[0].warnings)"""
    status, output = run_python("-c", script, **environment)
    assert status == 0, output
    assert_close([np.load(tmp_path / "y.npy")], [expected])
    if trouble is None:
        assert output == "[1, 1]\n[]\n"
    else:
        assert "[1, 0]\n" in output
        assert output.count(trouble) == 2


@pytest.mark.parametrize(("version", "is_dropped"), [("91002", False), ("91100", True)])
def test_a_cudnn_that_has_dropped_a_gpu_is_explained(version, is_dropped):
    output = run_onward("providers", DOUBLE_DEVICES="80 70", DOUBLE_CUDNN=version)[1]
    assert ("device 1: cuDNN has dropped compute capability 7.0" in output) == is_dropped


def test_the_listing_is_right_when_another_library_has_started_the_driver():
    script = f"""import ctypes, onward
ctypes.CDLL("{DOUBLE / "libcuda.so.1"}").cuInit(0)
print(len(onward.get_provider_status()[0].devices))"""
    assert run_python("-c", script) == (0, "2\n")


@pytest.fixture
def wheels(tmp_path):
    """An environment in which NVRTC is the real wheel, and the other two lie where theirs would."""
    for path in (
        "driver/libcuda.so.1",
        "nvidia/cu13/lib/libcublasLt.so.13",
        "nvidia/cudnn/lib/libcudnn.so.9",
    ):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_bytes((DOUBLE / Path(path).name).read_bytes())
    return {
        "ONWARD_LIBRARY_PATH": f"{tmp_path / 'driver'}{os.pathsep}",
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]),
        "LD_LIBRARY_PATH": "",
    }


def test_nvidias_wheels_are_found_with_no_library_path(wheels, tmp_path):
    output = run_onward("providers", **wheels)[1]
    assert f"{CUDA}: available" in output
    assert f"Library: {real_nvrtc()}" in output
    assert output.count(f"Library: {tmp_path}/nvidia/") == 2


@pytest.mark.parametrize("is_loaded_first", [False, True])
def test_nvrtc_can_open_its_builtins_by_their_bare_name(is_loaded_first, wheels):
    """NVRTC does that when it compiles, and the wheels of 13.0 have no RUNPATH to help it."""
    (builtins,) = real_nvrtc().parent.glob("libnvrtc-builtins.so.*")
    script = f"""import ctypes, os, onward
if {is_loaded_first}: ctypes.CDLL("{real_nvrtc()}")
assert onward._providers.status_of("{CUDA}").available
ctypes.CDLL("{builtins.name}", os.RTLD_NOLOAD)"""
    assert run_python("-c", script, **wheels) == (0, "")
