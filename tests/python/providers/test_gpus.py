"""The GPU providers, on PoCL and on a double of CUDA. Each runs in processes of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.device_checks import CHECKS, assert_checks_pass, assert_node_tests_pass
from support.gpus import (
    CUDA,
    DOUBLE,
    OPENCL,
    on_cuda_double,
    on_pocl,
    run_onward,
    run_python,
    run_together,
)
from support.machine_code import compiled_kernels, wide
from support.paths import ROOT, RUNNER
from support.ranks import run_job
from training.on_ranks import failing_gpu_job

CASES_ON_DEVICE = 1714
"""This many node tests run wholly on CUDA or OpenCL. A new kernel raises the count."""
NVIDIA = Path(os.environ.get("ONWARD_NVIDIA", "~/.cache/onward/nvidia")).expanduser() / "nvidia"
"""`./dev test full` installs NVIDIA's wheels here."""
TARGETS = (75, 80, 90)
WIDE_STORES = ("each_tensor", "max_pool", "wide_chain", "wide_dequantize_blocks", "wide_norm")
WIDE_LOADS = ("each_tensor", "few_rows", "paged_decoding", "square_tensors", "sum_channels")
WIDE_LOADS += ("max_pool", "norm_gradient", "wide_chain", "wide_norm")


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return on_cuda_double(tmp_path_factory.mktemp("double"))


def test_onnxs_cases_on_pocl():
    assert_node_tests_pass(OPENCL, on_pocl(), CASES_ON_DEVICE)


@pytest.mark.full
@pytest.mark.parametrize("capability", ["80", "90"])
def test_onnxs_cases_on_the_cuda_double(capability, double):
    assert_node_tests_pass(CUDA, double | {"DOUBLE_DEVICES": capability}, CASES_ON_DEVICE)


def workers(results, case):
    """Count a float32 case's nodes by operator, and by the library or kernel that ran them."""
    (result,) = (x for x in results if (x["name"], x["dtype"]) == (case, "float32"))
    return {(x["op"], *x["by"], x["refusal"]): x["nodes"] for x in result["work"]}


@pytest.fixture(scope="module")
def checked(double, tmp_path_factory):
    """Check OpenCL, and CUDA on three GPUs, for each of which NVRTC compiles the kernels."""
    check = [sys.executable, "-m", "onward", "check", "--quick", "--json"]
    fresh = double | {"ONWARD_CACHE": tmp_path_factory.mktemp("cache")}
    # This clears and copies, which no operator does.
    script = f"""import numpy as np, onward
for i in range({len(TARGETS)}):
    x, y = (onward.OrtValue.ortvalue_from_numpy(np.ones(3), "cuda", i) for _ in "xy")
    x.update_inplace(y)"""
    jobs = {
        90: ([*check, "cuda"], fresh | {"DOUBLE_DEVICES": "90"}),
        "opencl": ([*check, "opencl"], on_pocl()),
        "kernels": ([sys.executable, "-m", "pytest", "-q", CHECKS / "check_kernels.py"], fresh),
        75: ([*check, "cuda"], fresh | {"DOUBLE_DEVICES": "75"}),
        80: ([*check, "cuda"], fresh),
        "copies": ([sys.executable, "-c", script], fresh | {"DOUBLE_DEVICES": "75 80 90"}),
    }
    outputs = {}
    for name, (status, output) in zip(jobs, run_together(*jobs.values()), strict=True):
        assert status == 0, output[-3000:]
        outputs[name] = output
    return outputs


@pytest.fixture(scope="module")
def machine_code(checked, double):
    return compiled_kernels(double["DOUBLE_FOLDER"])


@pytest.mark.parametrize("device", ["opencl", *TARGETS])
def test_the_check_command_passes_and_the_libraries_do_their_share(device, checked):
    results = json.loads(checked[device])["results"]
    assert ([each for each in results if each["failure"]], len(results)) == ([], 44)
    library = "CLBlast" if device == "opencl" else "cuBLASLt"
    irregular = "a library needs matrices that lie one stride apart"
    products = {("Product", library, ""): 6, ("Product", "onward_general_product", irregular): 1}
    # Only cuBLASLt takes a bias and an activation in.
    products |= {("FusedChain", "onward_fused_chain", ""): 2} if device == "opencl" else {}
    assert workers(results, "products") == products
    dequantized = ("MatMulNBits", "onward_dequantize_blocks", library, "onward_add_bias", "")
    assert dequantized in workers(results, "4-bit weights")
    if device != "opencl":
        convolutions = workers(results, "convolutions")
        assert convolutions["Conv", "cuDNN", ""] == 6
        assert convolutions["ConvWeightGradient", "cuDNN", ""] == 1
        assert convolutions["ConvTranspose", "cuDNN", ""] == 1


def test_nvrtc_compiles_every_kernel_for_three_gpus_without_spills(machine_code):
    sources = "".join(path.read_text() for path in ROOT.glob("src/providers/gpu/**/*.cpp"))
    naming = r'(?:[Tt]ask|start_?|pool|indexed|_entries)\([\w\s,?]*"(\w+)"(?: : "(\w+)")?'
    names = {name for found in re.findall(naming, sources) for name in found if name}
    assert len(names) > 60
    compiled = {(kernel.name, kernel.target) for kernel in machine_code}
    expected = {(name, target) for name in names for target in TARGETS}
    expected -= {("attention_gradient", 75), ("tensor_codes", 75)}
    # These stand in for cuDNN, which only the oldest GPU needs, for bfloat16.
    stand_ins = ("image_gradient", "narrow_convolution", "weight_gradient")
    assert compiled == expected - {(name, target) for name in stand_ins for target in (80, 90)}
    assert [kernel.cubin.name for kernel in machine_code if kernel.spilled_bytes()] == []


@pytest.mark.parametrize("target", TARGETS)
def test_the_machine_code_moves_16_bytes_at_once(target, machine_code):
    """Some kernels of a name have no such move: they join partial sums, or read narrow types."""
    for operation, names in (("LDG", WIDE_LOADS), ("STG", WIDE_STORES)):
        for name in names:
            kernels = [x for x in machine_code if (x.name, x.target) == (name, target)]
            enough = all if name == "few_rows" else any
            assert enough(wide(operation, x.instructions) for x in kernels), name


@pytest.mark.parametrize("target", TARGETS)
def test_one_row_of_int4_takes_30_instructions_for_4_bytes(target, machine_code):
    one_row = [
        kernel
        for kernel in machine_code
        if (kernel.name, kernel.target) == ("few_rows", target)
        and kernel.defines({"ROWS": 1, "BITS": 4, "COLUMNS": 8})
    ]
    assert len(one_row) >= 1
    # A trip of the loop loads 16 bytes for each of 8 columns.
    costs = [len(kernel.longest_loop()) / 32 for kernel in one_row]
    print(f"sm_{target}: {min(costs):.1f} to {max(costs):.1f} instructions")
    assert 24 < min(costs) <= max(costs) <= 30


@pytest.mark.parametrize(("target", "product"), [(80, "HMMA"), (90, "HGMMA")])
def test_attention_in_16_bits_is_on_tensor_cores(target, product, machine_code):
    """The assembler says so if it must make Hopper's products wait for each other."""
    kernels = [x for x in machine_code if x.target == target and x.defines({"QUERIES": 64})]
    assert {x.name.removesuffix("attention") for x in kernels} >= {"", "causal_", "paged_"}
    for kernel in kernels:
        assert any(product in each for each in kernel.instructions), kernel.name
        assert "serialized" not in kernel.log, kernel.name


@pytest.mark.full
def test_the_real_cudnn_plans_each_graph(checked, double, tmp_path):
    """It gets a driver that pretends to load kernels, and refuses all else."""
    core = (NVIDIA / "cudnn/lib/libcudnn_graph.so.9").read_bytes()
    stubs = []
    for name in set(re.findall(r"\bcu[A-Z]\w+", core.decode("latin-1"))):
        loads = re.search("LoadData|GetKernel|GetFunction", name)
        stubs.append(f"int {name}(void** p) {{ {'*p = p; return 0' if loads else 'return 34'}; }}")
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input="\n".join(stubs), text=True, check=True)
    paths = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, [tmp_path, *NVIDIA.glob("*/lib")]))}
    graphs = sorted(double["DOUBLE_FOLDER"].glob("graph-*.json"))
    script = [sys.executable, Path(__file__).with_name("real_cudnn.py")]
    results = run_together(*(([*script, *graphs[i::2]], paths) for i in range(2)))
    lines = "".join(output for _, output in results).splitlines()
    assert [line for line in lines if not line.startswith("PASS")] == []
    assert len(lines) == len(graphs) > 100


def test_the_native_self_check_says_what_did_the_work():
    command = [RUNNER, "--self-check", "--quick", "--provider", OPENCL]
    ((status, output),) = run_together((command, on_pocl()))
    assert status == 0
    assert "   6 Product by CLBlast\n" in output
    assert "Product by onward_product: CLBlast is used for float32 alone\n" in output


def test_sessions_generation_and_training(double):
    common = ["sessions", "binding", "generation", "training"]
    jobs = ([*common, "kernels"], on_pocl()), ([*common, "cuda_driver", "cuda_replay"], double)
    assert_checks_pass(*jobs, marker="not full")


@pytest.mark.full
def test_random_graphs_and_real_models(double):
    models = ["real_models", "pretrained_models"]
    assert_checks_pass((models, on_pocl()), (["graphs", "tensor_cores"], double), marker="full")


def test_the_graph_checks_fail_if_nothing_runs_on_the_device(tmp_path):
    flags = ["-m", "pytest", "-q", "-m", "full", "-k", "part0", CHECKS / "check_graphs.py"]
    status, output = run_python(*flags, ONWARD_TEST_PROVIDER=CUDA, ONWARD_LIBRARY_PATH=tmp_path)
    assert status == 1
    assert len(re.findall(r"(?m)^E +AssertionError: only 0 of \d+ ran a node on", output)) == 2


def test_a_rank_whose_peer_fails_can_clean_up(double):
    environment = double | {"ONWARD_LIBRARY_PATH": f"{DOUBLE}:"}
    output = run_job("-n", 2, sys.executable, failing_gpu_job.__file__, **environment)[1]
    assert "rank 0 has cleaned up" in output, output
    assert "CUDA was misused" not in output
    assert "rank 0 made 1 keys" in output
    assert "rank 1 made 0 keys" in output


@pytest.fixture(scope="module")
def faulty_opencl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-l:libOpenCL.so.1"]
    source = ROOT / "tests/gpu/faulty_opencl.c"
    subprocess.run(["cc", source, *flags, "-o", folder / "libOpenCL.so.1"], check=True)
    return on_pocl() | {"ONWARD_LIBRARY_PATH": f"{folder}:"}


def test_a_broken_opencl_driver_hides_no_other(faulty_opencl):
    output = run_onward("providers", OPENCL_FAULT="platform", **faulty_opencl)[1]
    assert f"{OPENCL}: available" in output
    assert "Warning: Broken is left out: OpenCL's list of devices failed with error -30" in output


def test_a_driver_that_crashes_does_not_end_a_listing(faulty_opencl):
    status, output = run_onward("providers", OPENCL_FAULT="crash", **faulty_opencl)
    assert (status, "Reason: a driver crashed or hung" in output) == (0, True)


def test_a_kernel_that_opencl_allows_too_few_threads_is_explained(faulty_opencl):
    script = "import onward; onward.OrtValue.ortvalue_from_shape_and_type([4], 'f', 'opencl')"
    output = run_python("-c", script, OPENCL_FAULT="groups", **faulty_opencl)[1]
    assert (
        "onward_clear needs groups of 256 threads, but this OpenCL device allows it 128" in output
    )


def test_the_extra_for_old_gpus_has_a_cudnn_that_knows_them():
    extra = re.search(r"(?m)^cuda12 = (.*)", (ROOT / "pyproject.toml").read_text())[1]
    (cudnn,) = (Requirement(each) for each in json.loads(extra) if "cudnn" in each)
    assert [*cudnn.specifier.filter(["9.10.2.21", "9.11.0.98"])] == ["9.10.2.21"]


@pytest.mark.parametrize("api", [pytest.param("CUDA", marks=pytest.mark.full), "OPENCL"])
def test_our_declarations_match_the_vendors_headers(api):
    flags = ["-std=c++20", "-fsyntax-only", "-w", f"-DCHECK_{api}", f"-I{ROOT}/src"]
    flags += [f"-I{folder}" for folder in NVIDIA.glob("*/include")]
    subprocess.run(["c++", *flags, ROOT / "tests/declarations/gpu.cpp"], check=True)
