"""ONNX's own backend tests, through the native runner and through `onward.backend`."""

import re
import shutil
import subprocess
import sys
import unittest
import warnings

import numpy as np
import onnx.backend.test
import onward.backend
import pytest

import onnx
from support.helpers import f32, parse
from support.onnx_cases import CASE_COUNTS, cases_folder
from support.paths import EXCLUSIONS, ROOT, RUNNER

EXCLUDED = {line.split()[0] for line in EXCLUSIONS.read_text().splitlines() if line[0] != "#"}

NEEDS_OPTIMIZATION = re.compile(
    r"(logsoftmax_small_log_probability_.*|attention_4d_causal_fp16)_expanded"
)
"""The first spell out log(sum(exp(x))), and expect digits that only a fused LogSoftmax keeps. The
last allows less than one float16 step, which is how far off the unoptimized run is."""


def run_natively(*arguments):
    result = subprocess.run([RUNNER, *arguments], capture_output=True, text=True, check=False)
    return result.returncode, result.stdout.splitlines() + result.stderr.splitlines()


def summary(failed):
    """Return the runner's last line, for a run of all the cases."""
    passed = sum(CASE_COUNTS.values()) - len(EXCLUDED) - failed
    return f"{passed} passed, {failed} failed, {len(EXCLUDED)} skipped"


@pytest.mark.parametrize("level", ["all", "none"])
def test_every_case_passes(level):
    _, lines = run_natively("--optimization", level, "--skip", EXCLUSIONS, cases_folder())
    failures = [line for line in lines if line.startswith("FAIL")]
    assert [f for f in failures if level == "all" or not NEEDS_OPTIMIZATION.search(f)] == []
    assert lines[-1] == summary(failed=0 if level == "all" else 13)


def test_the_runner_takes_a_providers_short_name():
    status, lines = run_natively("--provider", "cpu", "--match", "test_abs", cases_folder())
    assert (status, lines[0]) == (0, "PASS test_abs")


def test_the_cases_pass_if_no_rank_is_known_at_load(tmp_path):
    shutil.copytree(cases_folder(), tmp_path / "cases")
    for path in tmp_path.rglob("model.onnx"):
        model = onnx.load(path)
        weights = {each.name for each in model.graph.initializer}
        for port in model.graph.input:
            if port.type.HasField("tensor_type") and port.name not in weights:
                port.type.tensor_type.ClearField("shape")
        onnx.save(model, path)
    _, lines = run_natively("--skip", EXCLUSIONS, tmp_path / "cases")
    failures = [line for line in lines if line.startswith("FAIL")]
    # CausalConvWithState needs the number of its weights' channels, and says so.
    expected = re.compile(f"{NEEDS_OPTIMIZATION.pattern}|the weights' shape must be known")
    assert [line for line in failures if not expected.search(line)] == []
    assert lines[-1] == summary(failed=29)


def test_the_runner_reports_a_wrong_answer(tmp_path):
    shutil.copytree(cases_folder() / "node" / "test_abs", tmp_path / "test_abs")
    data = tmp_path / "test_abs" / "test_data_set_0"
    assert run_natively(tmp_path) == (0, ["PASS test_abs", "1 passed, 0 failed, 0 skipped"])
    shutil.copy(data / "input_0.pb", data / "output_0.pb")
    status, lines = run_natively(tmp_path)
    assert status == 1
    assert re.match(r"FAIL test_abs: output 'y': expected element \d+ to be -", lines[0])
    status, lines = run_natively("--provider", "TpuExecutionProvider", tmp_path)
    assert status == 2
    assert "no provider 'TpuExecutionProvider'" in lines[0]


def test_onnxs_runner_passes_through_the_backend():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(onward.backend, __name__)
    # That runner cannot compare this case's scalar in a sequence, even with itself.
    left_out = {*EXCLUDED, "test_loop16_seq_none"}
    suite = unittest.TestSuite(
        case(name)
        for kind, case in runner.test_cases.items()
        if "Node" in kind or "Simple" in kind
        for name in dir(case)
        if name.endswith("_cpu") and name.removesuffix("_cpu") not in left_out
    )
    result = suite.run(unittest.TestResult())
    assert [test.id() for test, _ in result.errors + result.failures + result.skipped] == []
    assert result.testsRun == CASE_COUNTS["node"] + CASE_COUNTS["simple"] - len(left_out)


def test_the_backends_other_calls():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onward.backend.run_node(node, [f32([1, 5]), f32(2)])["y"].tolist() == [1, 2]
    model = parse("(float[1] x) => (float[1] y) { y = Neg(x) }")
    assert onward.backend.run(model, np.ones(1, np.float32))[0] == [-1]
    assert not onward.backend.supports_device("CUDA:0")
    model.graph.node[0].op_type = "Frobnicate"
    assert not onward.backend.is_compatible(model)


def test_the_operator_table_is_current():
    table = subprocess.check_output([sys.executable, ROOT / "tools/operator_table.py"], text=True)
    assert (ROOT / "docs/operators.md").read_text() == table
    assert "Missing" not in table
