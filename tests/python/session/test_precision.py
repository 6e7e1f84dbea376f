"""SessionOptions.precision, and the option of the command line that sets it."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onward
import pytest
from onward import _core

import onnx
from support.helpers import assert_close, floats, load, parse

HAS_BF16 = _core.isa().endswith("bf16")


@pytest.fixture
def layer(rng, tmp_path):
    """A model's path, its input, and its result with each precision."""
    x, w = floats(rng, 5, 64), floats(rng, 64, 20)
    path = tmp_path / "layer.onnx"
    onnx.save(parse("(float[5, 64] x) => (float[5, 20] y) { y = MatMul(x, w) }", w=w), path)
    rounded = [array.astype(ml_dtypes.bfloat16).astype(np.float32) for array in (x, w)]
    return path, x, {"fp32": x @ w, "bf16": np.matmul(*rounded) if HAS_BF16 else x @ w}


@pytest.mark.filterwarnings("ignore:precision")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_decides_what_is_multiplied(layer, precision):
    path, x, expected = layer
    assert_close(load(path, precision=precision).run(None, {"x": x}), [expected[precision]])


def test_the_command_line_sets_it(layer, tmp_path):
    path, x, expected = layer
    np.save(tmp_path / "x.npy", x)
    command = ["run", path, "--input", f"x={tmp_path / 'x.npy'}", "--precision", "bf16"]
    command += ["--output", tmp_path / "y.npz"]
    subprocess.check_output([sys.executable, "-m", "onward", *command])
    assert_close([np.load(tmp_path / "y.npz")["y"]], [expected["bf16"]])


def test_without_the_instructions_it_warns_once_and_uses_fp32(layer):
    path, x, expected = layer
    code = f"""
import onward
options = onward.SessionOptions(precision="bf16")
onward.InferenceSession({str(path)!r}, options)
print(onward.InferenceSession({str(path)!r}, options).run(None, dict(x={x.tolist()}))[0].tolist())
"""
    result = subprocess.run(
        [sys.executable, "-W", "always", "-c", code],
        env={**os.environ, "ONWARD_ISA": "baseline"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr.count("models run in fp32 here") == 1
    assert_close([np.array(json.loads(result.stdout), np.float32)], [expected["fp32"]])


def test_another_value_is_refused(layer):
    with pytest.raises(onward.errors.InvalidArgument, match="'fp32' or 'bf16', got 'fp16'"):
        load(layer[0], precision="fp16")
