"""Quantizing to int4, float16 and bfloat16."""

import ml_dtypes
import numpy as np
import onnx.reference
import pytest
import quantized_models as models
from quantized_models import (
    errors_on,
    forms,
    operators,
    quantized,
    steady,  # noqa: F401
)

import onnx
from support.helpers import floats, launched, load, parse


@pytest.mark.parametrize("width", [96, 200, 500])
def test_int4_with_data_beats_plain_rounding_at_the_same_size(width, tmp_path, rng):
    graph = f"""(float[n, s, {width}] x) => (float[n, s, 70] y) {{
        a = MatMul(x, first) b = Add(a, x) y = MatMul(b, last) }}"""
    model = parse(graph, first=models.matrix(rng, width, width), last=models.matrix(rng, width, 70))
    mixture = floats(rng, 12, width)

    def correlated(count):
        return {"x": floats(rng, count, 100, 12) @ mixture + floats(rng, count, 100, width) / 4}

    plain = quantized(tmp_path, model, to="int4")
    feeds = correlated(2)
    before = errors_on(tmp_path, feeds)
    fitted = quantized(tmp_path, model, correlated(16), to="int4")
    assert max(errors_on(tmp_path, feeds)) < 0.6 * min(before)
    assert forms(fitted) == forms(plain) == ["int4 blocks"] * 2
    assert fitted.size_bytes == plain.size_bytes
    assert operators(tmp_path).count("MatMulNBits") == 2


def test_int4_passes_its_values_from_stage_to_stage(tmp_path, rng):
    """Each of these wide layers fills a stage, and the residual crosses two."""
    graph = """(float[n, s, 96] x) => (float[n, s, 96] y) {
        a = MatMul(x, up) b = MatMul(a, down) c = MatMul(b, up) d = MatMul(c, down_again)
        e = MatMul(d, last) y = Add(e, b) }"""
    weights = {name: models.matrix(rng, 2500, 96) for name in ("down", "down_again")}
    model = parse(graph, **weights, up=models.matrix(rng, 96, 2500), last=floats(rng, 96, 96) / 10)
    data = {"x": floats(rng, 8, 40, 96)}
    report = quantized(tmp_path, model, data, to="int4")
    assert max(errors_on(tmp_path, data)) < 1.2 * report.agreement.error < 0.2


def test_int4_copes_with_channels_that_are_always_zero(tmp_path, rng):
    bias = np.where(np.arange(128) < 100, np.float32(-99), np.float32(1))
    quantized(tmp_path, models.mlp(rng, bias=bias), models.rows(rng, 256), to="int4")
    assert max(errors_on(tmp_path, models.rows(rng))) < 0.25


@pytest.mark.parametrize(("to", "error"), [("fp16", 0.005), ("bf16", 0.02)])
@pytest.mark.parametrize("case", ["encoder", "resnet"])
def test_16_bits_halve_the_file_and_keep_its_interface(case, to, error, tmp_path, rng):
    model = getattr(models, case)(rng)
    feeds = models.sentences(rng)[0] if case == "encoder" else models.pictures(rng)
    report = quantized(tmp_path, model, to=to)
    assert report.size_bytes[1] < 0.53 * report.size_bytes[0]
    assert max(errors_on(tmp_path, feeds)) < error
    assert load(tmp_path / "small.onnx").run(None, feeds)[0].dtype == np.float32
    wanted = np.float16 if to == "fp16" else ml_dtypes.bfloat16
    assert all(x.dtype == wanted for x in models.constants(tmp_path).values() if x.size > 200)


def in_true_float16(folder, feeds):
    """ONNX's reference rounds each node's result, as a GPU does. The CPU's engines do not."""
    return onnx.reference.ReferenceEvaluator(str(folder / "small.onnx")).run(None, feeds)[0]


def test_float16_keeps_what_would_overflow_in_float32(tmp_path, rng):
    second, last = models.matrix(rng, 128, 128) * 1e5, models.matrix(rng, 128, 80) / 1e5
    model = models.mlp(rng, second=second, last=last)
    report = quantized(tmp_path, model, models.rows(rng), to="fp16")
    assert forms(report) == ["float16", "unchanged", "unchanged"]
    assert [x.name for x in report.layers if x.reason == "out of range"] == ["b", "y", "s"]
    feeds = models.rows(rng)
    (expected,) = load(model).run(None, feeds)
    assert models.relative_error(in_true_float16(tmp_path, feeds), expected) < 0.01


def test_float16_copes_with_masks_that_the_examples_lacked(tmp_path, rng):
    model = models.encoder(rng)
    report = quantized(tmp_path, model, models.sentences(rng), to="fp16")
    assert set(forms(report)) == {"float16"}
    mask = np.array([[1] * 6, [1, 1, 1, 0, 0, 0], [0] * 6])
    feeds = {"input_ids": rng.integers(0, 260, (3, 6)), "attention_mask": mask}
    actual, (expected,) = in_true_float16(tmp_path, feeds), load(model).run(None, feeds)
    assert np.isfinite(actual).all()
    assert models.relative_error(actual[:2], expected[:2]) < 0.01
    assert "Attention" in launched(load(tmp_path / "small.onnx"), feeds)


def test_float16_keeps_an_epsilon_and_a_resizes_scales(tmp_path, rng):
    graph = """(float[n, 8, 4, 4] x) => (float[n, 8, 8, 8] y) {
        a = Conv(x, w) r = Relu(a) big = Resize(r, , scales) safe = Add(big, epsilon)
        y = Div(big, safe) }"""
    constants = {"scales": np.float32([1, 1, 2, 2]), "epsilon": np.float32(1e-9)}
    model = parse(graph, w=floats(rng, 8, 8, 1, 1), **constants)
    quantized(tmp_path, model, to="fp16", tolerance=1)
    assert np.isfinite(in_true_float16(tmp_path, {"x": floats(rng, 2, 8, 4, 4)})).all()
