"""onnxruntime's Python tools write the same models under `onward exec` as they do without it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import onnx
from support.helpers import assert_close, floats, parse, run_onnxruntime

SCRIPT = Path(__file__).with_name("clients") / "with_onnxruntime_tools.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with a model and its data, and with what the tools made of them on each engine."""
    folder = tmp_path_factory.mktemp("tools")
    rng = np.random.default_rng(0)
    model = parse(
        """(float[n, 4, 6, 6] x) => (float[n, 8] y) {
        [conv] a = Conv(x, k, b) [relu] r = Relu(a) [flatten] f = Flatten(r)
        [product] y = MatMul(f, w) }""",
        k=floats(rng, 8, 4, 3, 3),
        b=floats(rng, 8),
        w=floats(rng, 128, 8),
    )
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", floats(rng, 16, 4, 6, 6))
    for name, launcher in {"theirs": [], "ours": ["-m", "onward", "exec"]}.items():
        (folder / name).mkdir()
        done = subprocess.run(
            [sys.executable, *launcher, SCRIPT, folder / "model.onnx", folder / "x.npy"],
            cwd=folder / name,
            env={**os.environ, "ONWARD_LOG_SEVERITY": "0"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        (folder / name / "log.txt").write_text(done.stderr)
    return folder


def test_calibration_runs_on_onward(folder):
    ours, theirs = ((folder / name / "log.txt").read_text() for name in ("ours", "theirs"))
    assert ours.count("onward: verbose: running") >= 3 * 16
    assert "onward:" not in theirs


@pytest.mark.parametrize("tool", ["dynamic", "nbits", "bnb4", "float16", "shapes"])
def test_a_tool_that_runs_no_model_writes_the_same_bytes(folder, tool):
    ours, theirs = ((folder / name / f"{tool}.onnx").read_bytes() for name in ("ours", "theirs"))
    assert ours == theirs != (folder / "model.onnx").read_bytes()


@pytest.mark.parametrize("tool", ["prepared", "MinMax", "Percentile", "Entropy"])
def test_a_tool_that_runs_the_model_writes_one_with_the_same_results(folder, tool):
    inputs = {"x": np.load(folder / "x.npy")}
    ours, theirs = (
        run_onnxruntime(str(folder / name / f"{tool}.onnx"), inputs) for name in ("ours", "theirs")
    )
    # Scales that differ in their last bit may round a number to the next of 256 steps.
    assert_close(ours, theirs, 1e-5 if tool == "prepared" else 1e-2)
