"""`onward compare` and `onward bench` with two files, with onnxruntime, and on quantized values."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import onnx
from support.helpers import f32, floats, parse, run_onnxruntime

AGAINST = ("--against", "onnxruntime")
PEER = f"onnxruntime {onnxruntime.__version__}"
PRODUCT = "(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    weights = floats(rng, 64, 64)
    np.save("x.npy", floats(rng, 5, 64))
    save("a.onnx", PRODUCT, w=weights)
    save("rounded.onnx", PRODUCT, w=weights.round(1))
    return weights


def save(name, text, **constants):
    onnx.save(parse(text, **constants), name)


@pytest.mark.parametrize("flags", [(), AGAINST])
def test_two_files_get_the_difference_and_the_cosine_that_numpy_finds(cli, flags):
    files = ("a.onnx", "rounded.onnx")
    a, b = (run_onnxruntime(file, {"x": np.load("x.npy")})[0].astype(float) for file in files)
    result = cli("compare", *files, "-i", "x.npy", "--json", *flags, status=3)
    (output,) = result["outputs"]
    assert output["error"] == pytest.approx(abs(a - b).max() / abs(a).max(), rel=1e-3)
    assert output["cosine"] == pytest.approx(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))
    assert (result["agree"], result["tolerance"], result["first"]) == (False, 1e-4, None)
    assert "differ by more than the tolerance" in cli("compare", *files, *flags, status=3)
    assert "agree to 0.5" in cli("compare", *files, "--tolerance", "0.5", *flags)


def test_onnxruntime_is_the_reference(cli, monkeypatch):
    assert "agree to 0.0001" in cli("compare", "a.onnx", *AGAINST)
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [2 * run(*given)[0]])
    (output,) = cli("compare", "a.onnx", "--json", *AGAINST, status=3)["outputs"]
    assert (output["error"], output["cosine"]) == pytest.approx((0.5, 1), 1e-4)


def test_a_float16_copy_gets_the_inputs_in_its_own_type(cli, weights):
    save("half.onnx", PRODUCT.replace("float", "float16"), w=weights.astype(np.float16))
    for flags in ((), AGAINST):
        assert "agree" in cli("compare", "a.onnx", "half.onnx", "--tolerance", "0.01", *flags)
        assert "half.onnx" in cli("bench", "a.onnx", "half.onnx", "--runs", "1", *flags)


def test_strings_sequences_and_labels_are_compared_too(cli):
    text = """(float[4] x) => (string[4] t, seq(float[4]) s, int64[1] label) {
        k = Mul(x, c) i = Cast<to = 7>(k) t = Cast<to = 8>(i) s = SequenceConstruct(k, x)
        label = ArgMax(k) }"""
    save("plus.onnx", text, c=f32(100))
    save("minus.onnx", text, c=f32(-100))
    assert "agree" in cli("compare", "plus.onnx", *AGAINST)
    outputs = cli("compare", "plus.onnx", "minus.onnx", "--json", status=3)["outputs"]
    assert [output["error"] for output in outputs] == ["Infinity", 2, "Infinity"]


def test_a_quantized_output_is_judged_as_the_numbers_that_it_stands_for(cli, weights):
    text = """(float[n, 64] x) => (uint8[n, 64] y) {
        p = MatMul(x, w) q = QuantizeLinear(p, scale, zero) t = Transpose(q) y = Transpose(t) }"""
    real = np.load("x.npy") @ weights
    scale = f32(abs(real).max() / 100)
    save("codes.onnx", text, w=weights, scale=scale, zero=np.uint8(120))
    save("shifted.onnx", text, w=weights, scale=scale, zero=np.uint8(130))
    save("wrong.onnx", text, w=-weights, scale=scale, zero=np.uint8(120))

    def error(*files, status=0):
        return cli("compare", *files, "-i", "x.npy", "--json", status=status)["outputs"][0]["error"]

    assert 0.004 < error("a.onnx", "codes.onnx") < 0.00501  # Half a step, of a hundred.
    assert error("codes.onnx", "shifted.onnx") < 0.0101
    assert error("codes.onnx", "wrong.onnx", status=3) == pytest.approx(2)


def test_one_step_of_difference_within_a_quantized_model_is_small(cli, rng):
    # Optimization folds `c` into the weights, which changes last bits, and so a few codes.
    save(
        "int8.onnx",
        """(float[n, 64] x) => (uint8[n, 64] y) { p = MatMul(x, w) [scale] s = Mul(p, c)
        [round] y, step, zero = DynamicQuantizeLinear(s) }""",
        w=floats(rng, 64, 64),
        c=floats(rng, 64),
    )
    flags = ("int8.onnx", "--shape", "n=200000", "--json")
    result = cli("compare", *flags)
    assert (result["tolerance"], result["outputs"][0]["error"]) == (
        0.1,
        pytest.approx(1 / 255, 0.01),
    )
    first = cli("compare", *flags, "--tolerance", "1e-4", status=3)["first"]
    assert (first["node"], first["error"]) == ("round", pytest.approx(1 / 255, 0.01))


def test_bench_times_each_file_on_each_engine(cli):
    result = cli("bench", "a.onnx", "rounded.onnx", "--runs", "7", "--json", *AGAINST)
    rows = result["results"]
    assert [(row["engine"], row["model"], row["runs"]) for row in rows] == [
        (engine, model, 7) for engine in (PEER, "Onward") for model in ("a.onnx", "rounded.onnx")
    ]
    assert [row["speed"] for row in rows] == [rows[0]["median_ms"] / r["median_ms"] for r in rows]
    assert PEER in cli("bench", "a.onnx", "--runs", "1", *AGAINST)


def test_models_that_do_not_match_are_refused_by_name(cli, weights):
    save("input.onnx", PRODUCT.replace("x", "z"), w=weights)
    save("output.onnx", PRODUCT.replace("y", "z"), w=weights)
    for command in ("compare", "bench"):
        assert "'input.onnx' has no input 'x'" in cli(command, "a.onnx", "input.onnx", status=1)
        assert "absent.onnx" in cli(command, "a.onnx", "absent.onnx", status=1)
    assert "has no output 'y', only ['z']" in cli("compare", "a.onnx", "output.onnx", status=1)


def test_what_onnxruntime_cannot_do_is_an_error_that_names_it(cli, weights, monkeypatch):
    save("double.onnx", "(double[2] x) => (double[2] y) { y = Acosh(x) }")
    assert "onnxruntime cannot load 'double.onnx'" in cli(
        "bench", "double.onnx", *AGAINST, status=1
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnxruntime" in cli("compare", "a.onnx", *AGAINST, status=1)


def test_onward_is_not_taken_for_onnxruntime_under_exec():
    command = [sys.executable, "-m", "onward", "exec", "-m", "onward", "bench", "a.onnx", *AGAINST]
    assert "outside `onward exec`" in subprocess.run(command, capture_output=True, text=True).stderr
