"""onnxruntime's WebGPU plug-in, on Vulkan's driver for the CPU.

The driver is chosen as a process starts, so each test starts one.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import onnxruntime
import pytest

from models import suite
from ort_library.libraries import on_lavapipe, webgpu_plugin

pytestmark = pytest.mark.full

WEBGPU = "WebGpuExecutionProvider"

RUN = """
import json, sys
import numpy as np
import onnxruntime_ep_webgpu as plug_in

host = __import__(sys.argv[1])
host.register_execution_provider_library("webgpu", plug_in.get_library_path())
devices = [each for each in host.get_ep_devices() if each.ep_name == plug_in.get_ep_name()]
options = host.SessionOptions()
options.add_provider_for_devices(devices[:1], {})
session = host.InferenceSession(sys.argv[2], options)
session.disable_fallback()
assert session.get_providers()[0] == plug_in.get_ep_name()
np.save("result.npy", session.run(None, dict(np.load("feeds.npz")))[0])
if host.__name__ == "onward":
    print(json.dumps([(each.provider, each.op) for each in session.get_node_placements()]))
"""


@pytest.fixture
def python(tmp_path):
    """Return a function that runs Python where the plug-in's package can be imported."""
    package = webgpu_plugin().parent
    (tmp_path / package.name).symlink_to(package)

    def run(*arguments, **changes):
        environment = os.environ | on_lavapipe() | {"PYTHONPATH": str(tmp_path)} | changes
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def feeds_for(name, rng):
    if name == "resnet18":
        (port,) = onnxruntime.InferenceSession(suite.model_path(name)).get_inputs()
        return {port.name: rng.standard_normal((1, 3, 224, 224), np.float32)}
    ids = rng.integers(1000, 20000, (2, 16))
    mask = (np.arange(16) < [[16], [11]]).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(
    ("name", "heavy"),
    [
        ("minilm", {"MatMul": 48, "LayerNormalization": 13, "Softmax": 6, "Gelu": 6}),
        ("resnet18", {"Conv": 20, "MaxPool": 1, "Gemm": 1}),
    ],
)
def test_a_model_runs_on_the_device_as_it_does_under_onnxruntime(
    python, tmp_path, rng, name, heavy
):
    model, feeds = suite.model_path(name), feeds_for(name, rng)
    np.savez(tmp_path / "feeds.npz", **feeds)
    placed = Counter(map(tuple, json.loads(python("-c", RUN, "onward", model))))
    ours = np.load(tmp_path / "result.npy")
    assert {op: placed[WEBGPU, op] for op in heavy} == heavy
    assert {op for provider, op in placed if provider != WEBGPU} <= {
        "Cast",
        "Concat",
        "Gather",
        "Slice",
    }

    python("-c", RUN, "onnxruntime", model)
    on_cpu = onnxruntime.InferenceSession(model).run(None, feeds)[0]
    for expected in (np.load(tmp_path / "result.npy"), on_cpu):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)


def test_its_package_makes_it_a_provider_by_name(python):
    assert f"{WEBGPU}: available" in python("-m", "onward", "providers")
    report = python("-m", "onward", "check", "webgpu", "--quick")
    assert re.search(r"^\d+ passed, 0 failed$", report, re.M)
    assert f"Conv by {WEBGPU}" in report


def test_without_a_gpu_it_says_why_it_does_not_work(python):
    report = python("-m", "onward", "providers", ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER="0")
    is_available = f"{WEBGPU}: available" in report
    assert is_available or "its plug-in can use none of this machine's processors" in report
