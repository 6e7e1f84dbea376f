"""Providers that are missing, and plug-ins. test_gpus.py has those that work."""

import json
import subprocess
import sys

import onward
import pytest
from onward import errors

import onnx
from support.gpus import CPU, CUDA, DML, OPENCL, build_plug_in, run_onward, run_python
from support.helpers import parse
from support.paths import ROOT

EXAMPLE = "ExampleExecutionProvider"
GRAPH = "(float[n] x) => (float[n] y) { a = Abs(x) b = Sub(x, a) y = LeakyRelu<alpha = 0.25>(b) }"


@pytest.fixture
def model(tmp_path):
    onnx.save(parse(GRAPH), tmp_path / "model.onnx")
    (tmp_path / "x.json").write_text("[-2, 3]")
    return tmp_path / "model.onnx"


def run_model(model, *flags, **environment):
    inputs = model.with_name("x.json")
    return run_onward("run", model, "-i", inputs, "--json", *flags, **environment)


def test_no_vendors_library_is_loaded_unasked(model):
    script = f"""import onward
onward.InferenceSession("{model}").run(None, {{"x": [1]}})
onward.get_all_providers()
print("OpenCL" in open("/proc/self/maps").read())
onward.get_available_providers()
print("OpenCL" in open("/proc/self/maps").read())"""
    assert run_python("-c", script) == (0, "False\nTrue\n")
    assert onward.get_all_providers() == [CUDA, DML, OPENCL, CPU]


def test_with_no_library_at_all_both_are_explained_and_the_cpu_runs(model, tmp_path):
    nowhere = {"ONWARD_LIBRARY_PATH": tmp_path}
    cuda, _, opencl, cpu = json.loads(run_onward("providers", "--json", **nowhere)[1])
    assert [each["available"] for each in (cuda, opencl, cpu)] == [False, False, True]
    assert cuda["reason"].startswith(f"libcuda.so.1 was not found in {tmp_path}")
    assert opencl["reason"].startswith(f"libOpenCL.so.1 was not found in {tmp_path}")
    assert "install NVIDIA's driver" in cuda["remedy"]
    assert "apt-get install" in opencl["remedy"]

    status, output = run_model(model, "--provider", "cuda", **nowhere)
    assert status == 0
    assert f"is left out: {cuda['reason']}; {cuda['remedy']}" in output
    assert '"data": [-1.0, 0.0]' in output
    for status, output in (
        run_model(model, "--provider", "cuda", "--strict-providers", **nowhere),
        run_onward("check", "cuda", **nowhere),
    ):
        assert status == 1
        assert f"is not available: {cuda['reason']}" in output


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"ONWARD_OPENCL_DEVICE": ""}, "or set ONWARD_OPENCL_DEVICE=cpu"),
        ({"ONWARD_OPENCL_DEVICE": "cpu"}, f"{OPENCL}: available"),
        ({"ONWARD_OPENCL_DEVICE": "tpu"}, "Remedy: set it to cpu or gpu"),
        ({"OCL_ICD_VENDORS": str(ROOT / "docs")}, "no OpenCL driver offers a device"),
    ],
)
def test_opencl_lists_a_cpu_only_when_asked(environment, message):
    assert message in run_onward("providers", **environment)[1]


def test_strictness_in_each_form(model):
    missing = ["TensorrtExecutionProvider", CPU]
    with pytest.warns(UserWarning, match="this Onward has no such provider"):
        assert onward.InferenceSession(model, providers=missing).get_providers() == [CPU]
    entry = onward.SessionOptions()
    entry.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for strict in (
        {"strict_providers": True},
        {"sess_options": onward.SessionOptions(strict_providers=True)},
        {"sess_options": entry},
    ):
        with pytest.raises(errors.Fail, match="'TensorrtExecutionProvider' is not available"):
            onward.InferenceSession(model, providers=missing, **strict)
        # With nothing before it, the CPU is no fallback.
        placements = onward.InferenceSession(model, **strict).get_node_placements()
        assert {each.provider for each in placements} == {CPU}


def test_the_example_is_built_out_of_tree_and_discovered(model, tmp_path):
    subprocess.run(
        ["cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "sdk"], check=True
    )
    flags = ["--no-build-isolation", "--no-deps", "--target", tmp_path / "site"]
    flags += [f"-Ccmake.define.CMAKE_PREFIX_PATH={tmp_path / 'sdk'}"]
    flags += ["-Ccmake.define.CMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *flags, ROOT / "examples/provider"], check=True
    )
    site = {"PYTHONPATH": tmp_path / "site"}
    assert f"{EXAMPLE}: available\n  Device 0: An imaginary" in run_onward("providers", **site)[1]

    status, output = run_model(model, "--provider", EXAMPLE, ONWARD_LOG_SEVERITY="1", **site)
    assert status == 0
    assert '"data": [-1.0, 0.0]' in output
    for feature in ("memory patterns", "parallel execution", "concurrent runs"):
        assert f"{EXAMPLE} does not support {feature}, so " in output
    about = json.loads(run_onward("info", model, "--provider", EXAMPLE, "--json", **site)[1])
    assert [each["provider"] for each in about["placements"]] == [CPU, CPU, EXAMPLE]
    assert (
        about["placements"][0]["reason"] == f"{EXAMPLE} does not claim this Abs of (tensor(float))"
    )

    # One for a later Onward is refused, and takes nothing else with it.
    (library,) = tmp_path.glob("site/*/provider.plugin")
    build_plug_in(library, ("ONWARD_PROVIDER_VERSION", "2"))
    status, output = run_onward("providers", **site)
    assert f"the provider '{EXAMPLE}' in '{library}' is for version 2" in output
    assert "update or remove the package onward-example-provider" in output
    assert (status, f"{CPU}: available" in output) == (0, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            ("ONWARD_PROVIDER_VERSION", "0"),
            f"'{EXAMPLE}' in .* version 0 .* has version 1; build it",
        ),
        (("* onward_provider(", "* other("), "does not define onward_provider"),
        (("* onward_provider(", "* CreateEpFactories("), "but no ReleaseEpFactory"),
        (("return &table", "return NULL"), "a table with a name"),
        ((".launch = launch,", ""), "its seven functions"),
        ((".upload = upload,", ""), "all or none of those for memory"),
        ((EXAMPLE, CPU), f"there is a provider '{CPU}' already"),
    ],
)
def test_a_wrong_plug_in_is_refused(change, message, tmp_path):
    with pytest.raises(errors.Error, match=message):
        onward.register_execution_provider_library("x", build_plug_in(tmp_path / "x.so", change))
    assert EXAMPLE not in onward.get_all_providers()


MEMORY = (
    "allocate = allocate",
    "deallocate = release",
    "upload = upload",
    "download = download",
    "synchronize = synchronize",
)
LAUNCH = "host->parallel_for(host, work.kernel->count, 20, compute, &work);"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([(f"  .{field},", "") for field in MEMORY], "[-1.  0.]"),
        ([(LAUNCH, 'host->fail(host, "it broke");')], f"{EXAMPLE}: it broke"),
        ([("return malloc(bytes);", "return NULL;")], f"out of memory: {EXAMPLE} could not"),
        (
            [
                (
                    'return index == 0 ? "An imaginary accelerator" : NULL;',
                    'host->fail(host, "no card"); return NULL;',
                )
            ],
            "no card",
        ),
        (
            # It counts the launches that overlap, and lends itself memory from the host.
            [
                (
                    LAUNCH,
                    f"""static volatile int busy; if (busy++) host->fail(host, "two at once");
              memset(host->allocate(host, 1 << 20), 0, 1 << 20); {LAUNCH} --busy;""",
                )
            ],
            "[-1.  0.]",
        ),
    ],
    ids=["in host memory", "a failure", "no memory", "no device", "one run at a time"],
)
def test_what_a_plug_in_may_do(changes, expected, model, tmp_path):
    script = f"""import onward, concurrent.futures as futures
onward.register_execution_provider_library("x", "{build_plug_in(tmp_path / "x.so", *changes)}")
session = onward.InferenceSession("{model}", providers=["{EXAMPLE}"])
run = lambda _: session.run(None, {{"x": [-2, 3]}})[0]
print([*futures.ThreadPoolExecutor(4).map(run, range(400))][-1])"""
    assert expected in run_python("-c", script)[1]
