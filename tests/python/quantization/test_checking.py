"""The quantizer checks its own result, and spares the layers that matter."""

import numpy as np
import pytest
import quantized_models as models
from onward import errors, quantization
from quantized_models import (
    errors_on,
    forms,
    quantized,
    steady,  # noqa: F401
)

import onnx
from support.helpers import floats, parse


def test_only_the_sensitive_layer_is_spared(tmp_path, rng):
    """The outputs of `fragile` cancel in pairs, which magnifies its rounding."""
    graph = """(float[n, 96] x) => (float[n, 80] y) {
        a = MatMul(x, first) b = MatMul(a, second) r = Tanh(b) fragile = MatMul(r, pairs)
        left, right = Split<axis = 1>(fragile) d = Sub(left, right) y = MatMul(d, last) }"""
    common = 40 * models.matrix(rng, 256, 64)
    weights = {"first": models.matrix(rng, 96, 256), "second": models.matrix(rng, 256, 256)}
    weights["pairs"] = np.concatenate([common + models.matrix(rng, 256, 64), common], 1)
    model = parse(graph, **weights, last=models.matrix(rng, 64, 80))
    report = quantized(tmp_path, model, models.rows(rng, 256))
    assert [(x.name, x.form, x.reason) for x in report.layers if x.reason] == [
        ("fragile", "unchanged", "sensitive")
    ]
    assert max(report.layers, key=lambda layer: layer.error).name == "fragile"
    assert max(errors_on(tmp_path, models.rows(rng))) < 0.1
    assert "fragile: unchanged" in str(report)


def test_the_layers_errors_add_up_to_the_whole(tmp_path, rng):
    report = quantized(tmp_path, models.mlp(rng), models.rows(rng), measure_layers=True)
    total = np.linalg.norm([layer.error for layer in report.layers])
    assert total == pytest.approx(report.agreement.error, 0.25)


def test_a_tighter_tolerance_is_met(tmp_path, rng):
    model, data = models.resnet(rng), models.pictures(rng, 64)
    loose = quantized(tmp_path, model, data)
    tight = quantized(tmp_path, model, data, tolerance=0.7 * loose.agreement.error)
    assert tight.agreement.error <= tight.tolerance
    assert forms(tight).count("int8 static") < forms(loose).count("int8 static")
    assert max(errors_on(tmp_path, models.pictures(rng))) < 1.5 * tight.tolerance


def test_a_tolerance_that_cannot_be_met_writes_nothing(tmp_path, rng):
    (tmp_path / "small.onnx").write_text("earlier")
    model, data = models.mlp(rng), models.rows(rng)
    with pytest.raises(quantization.ToleranceNotMet, match="1e-06 cannot be met") as caught:
        quantized(tmp_path, model, data, tolerance=1e-6)
    assert (tmp_path / "small.onnx").read_text() == "earlier"
    layers = caught.value.report.layers
    spared = sum(layer.weights for layer in layers if layer.form == "unchanged")
    assert 0 < spared <= sum(layer.weights for layer in layers) / 2
    suggested = float(str(caught.value).split()[-1])
    assert caught.value.report.agreement.error < suggested < 0.1


def test_a_large_common_offset_hides_no_error(tmp_path, rng):
    model, data = models.mlp(rng), models.rows(rng)
    plain = quantized(tmp_path, model, data)
    model.graph.node[-1].output[0] = "raw"
    model.graph.node.append(onnx.helper.make_node("Add", ["raw", "offset"], ["y"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(-20), "offset"))
    shifted = quantized(tmp_path, model, data)
    assert shifted.agreement.error == pytest.approx(plain.agreement.error, 0.05)


def test_a_few_large_examples_hide_no_error_on_the_rest(tmp_path, rng):
    data = models.rows(rng, 256)
    data["x"][::5] *= 100
    report = quantized(tmp_path, models.mlp(rng), data)
    assert "int8 static" not in forms(report)
    assert max(errors_on(tmp_path, models.rows(rng))) < 0.15


@pytest.mark.parametrize(
    ("outputs", "ending"),
    [
        ("int64[n, 1] label", "label = ArgMax<axis = 1>(y)"),
        ("float[n, 3] best, int64[n, 3] places", "best, places = TopK(y, three)"),
        ("float[n, 176] both", "large = Mul(x, many) both = Concat<axis = 1>(large, y)"),
    ],
)
def test_the_scores_behind_a_choice_or_a_concat_are_judged(outputs, ending, tmp_path, rng):
    graph = f"(float[n, 96] x) => ({outputs}) {{ y = MatMul(x, w) {ending} }}"
    model = parse(graph, w=models.matrix(rng, 96, 80), three=[3], many=np.float32(1000))
    report = quantized(tmp_path, model, models.rows(rng))
    assert report.agreement.output == "y"
    assert 0.005 < report.agreement.error < 0.05


def test_a_model_that_draws_random_numbers_is_judged_on_the_same_ones(tmp_path, rng):
    graph = """(float[n, 96] x) => (float[n, 80] y) {
        noise = RandomNormalLike(x) noisy = Add(x, noise) y = MatMul(noisy, w) }"""
    report = quantized(tmp_path, parse(graph, w=models.matrix(rng, 96, 80)), models.rows(rng))
    assert report.agreement.error < 0.05


def test_a_nan_in_the_data_is_named(tmp_path, rng):
    for row in range(4):
        data = models.rows(rng, 4)
        data["x"][row, 5] = np.nan
        graph = "(float[n, 96] x) => (float[n, 80] y) { y = MatMul(x, w) }"
        with pytest.raises(errors.InvalidArgument, match=f"(?=.*NaN).*row {row} of the data"):
            quantized(tmp_path, parse(graph, w=floats(rng, 96, 80)), data)


def test_weights_that_are_not_finite_are_named(tmp_path, rng):
    last = models.matrix(rng, 128, 80)
    last[1, 2] = np.inf
    with pytest.raises(errors.Error, match=r"NaN|infinity"):
        quantized(tmp_path, models.mlp(rng, last=last), models.rows(rng))


def test_a_quantized_model_is_refused(tmp_path, rng):
    quantized(tmp_path, models.mlp(rng), models.rows(rng))
    with pytest.raises(errors.InvalidArgument, match="give its float32 original"):
        quantization.quantize(tmp_path / "small.onnx", tmp_path / "again.onnx")


def test_progress_is_reported_and_can_stop_the_work(tmp_path, rng):
    seen = []

    def stop_at_the_check(action, share):
        seen.append((action, share))
        if action == "Checking the result":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantized(tmp_path, models.mlp(rng), models.rows(rng), progress=stop_at_the_check)
    shares = [share for action, share in seen if action == "Calibrating"]
    assert shares == [i / 48 for i in range(48)]
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
