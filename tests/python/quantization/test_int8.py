"""Quantizing to int8. onnxruntime's run of the original is the reference."""

import platform

import numpy as np
import onward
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
from support.helpers import floats, launched, load, parse, run_onnxruntime

CASES = {
    "mlp": (models.mlp, models.rows, models.rows),
    "encoder": (models.encoder, models.sentences, lambda rng: models.sentences(rng)[0]),
    "resnet": (models.resnet, models.pictures, models.pictures),
}


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_the_result_is_small_standard_and_right_on_both_engines(case, has_data, tmp_path, rng):
    model, data, feeds = CASES[case]
    report = quantized(tmp_path, model(rng), data(rng) if has_data else None)
    assert max(errors_on(tmp_path, feeds(rng))) < 0.1
    assert report.agreement.error <= report.tolerance == 0.1
    assert report.size_bytes[1] == (tmp_path / "small.onnx").stat().st_size
    assert report.size_bytes[1] < 0.35 * report.size_bytes[0]
    assert {node.domain for node in onnx.load(tmp_path / "small.onnx").graph.node} == {""}
    assert ("int8 static" in forms(report)) == has_data
    assert has_data or "int8 dynamic" in forms(report)


def test_the_reported_agreement_is_that_of_the_written_file(tmp_path, rng):
    one = floats(rng, 1, 96)
    report = quantized(tmp_path, models.mlp(rng), {"x": one.repeat(8, 0)})
    expected, actual = (
        load(tmp_path / name).run(None, {"x": one})[0][0] for name in ("model.onnx", "small.onnx")
    )
    cosine = actual @ expected / np.linalg.norm(actual) / np.linalg.norm(expected)
    assert report.agreement.error == pytest.approx(models.relative_error(actual, expected), 1e-3)
    assert report.agreement.cosine == pytest.approx(cosine, abs=1e-6)
    assert report.agreement.top1 == (actual.argmax() == expected.argmax())
    assert (report.held_out_examples, report.calibration_examples) == (2, 6)


def test_convolutions_stay_in_codes_and_a_depthwise_one_stays_in_floats(tmp_path, rng):
    report = quantized(tmp_path, models.resnet(rng), models.pictures(rng))
    run = launched(load(tmp_path / "small.onnx"), models.pictures(rng))
    assert run.count("IntegerConv") == 4
    assert "DequantizeLinear" not in run
    assert "Add" not in run
    assert [(x.form, x.reason) for x in report.layers if x.reason] == [("unchanged", "slower")]


def test_an_old_opset_is_raised(tmp_path, rng):
    model = models.mlp(rng, opset=9)
    model.ir_version = 4
    quantized(tmp_path, model, models.rows(rng))
    assert onnx.load(tmp_path / "small.onnx").opset_import[0].version >= 13
    assert max(errors_on(tmp_path, models.rows(rng))) < 0.1


def test_an_outlier_channel_is_smoothed_into_the_weights_at_no_cost(tmp_path, rng):
    report = quantized(tmp_path, models.encoder(rng, outlier=200), models.sentences(rng, 96))
    assert forms(report)[1:4] == ["int8 static"] * 3
    assert max(errors_on(tmp_path, models.sentences(rng)[0])) < 0.06
    nodes = onnx.load(tmp_path / "small.onnx").graph.node
    (norm,) = (node.output[0] for node in nodes if node.op_type == "LayerNormalization")
    assert [node.op_type for node in nodes if norm in node.input] == ["QuantizeLinear"]


def test_an_outlier_among_the_inputs_is_divided_out(tmp_path, rng):
    sizes = np.where(np.arange(96) == 5, np.float32(500), np.float32(1))
    model = models.mlp(rng, first=models.matrix(rng, 96, 128) / sizes[:, None])
    report = quantized(tmp_path, model, {"x": floats(rng, 256, 96) * sizes})
    assert not any(layer.reason for layer in report.layers)
    assert max(errors_on(tmp_path, {"x": floats(rng, 64, 96) * sizes})) < 0.08


def test_the_bias_makes_up_for_the_rounding_of_the_weights(tmp_path, rng):
    weights = models.matrix(rng, 96, 96)
    model = parse("(float[n, 96] x) => (float[n, 96] y) { y = MatMul(x, w) }", w=weights)
    quantized(tmp_path, model, {"x": floats(rng, 256, 96) + 4})
    x = floats(rng, 4096, 96) + 4
    errors = load(tmp_path / "small.onnx").run(None, {"x": x})[0] - x @ weights
    # Without the correction, the mean would be about twice the spread.
    assert np.abs(errors.mean(0)).mean() < 0.2 * errors.std(0).mean()


def test_the_errors_of_a_filters_taps_cancel(tmp_path, rng):
    weights = models.filters(rng, 64, 3, 7, 7)
    graph = "(float[n, 3, 7, 7] x) => (float[n, 64, 1, 1] y) { y = Conv(x, w) }"
    quantized(tmp_path, parse(graph, w=weights))
    stored = models.constants(tmp_path).values()
    (codes,) = (x for x in stored if x.shape == weights.shape)
    (scales,) = (x for x in stored if x.size == 64)
    misses = weights / scales[..., None] - codes
    assert np.abs(misses).max() < 1
    assert np.abs(misses.sum((2, 3))).max() < 0.501


@pytest.mark.parametrize("case", ["mlp", "resnet"])
def test_no_pair_of_products_can_saturate_on_a_cpu_without_vnni(case, tmp_path, rng):
    model, data, _ = CASES[case]
    quantized(tmp_path, model(rng), data(rng))
    matrices = [x for x in models.constants(tmp_path).values() if x.dtype == np.int8 and x.ndim > 1]
    assert len(matrices) >= 3
    for codes in matrices:
        terms = codes.T if codes.ndim == 2 else np.moveaxis(codes, 1, -1).reshape(len(codes), -1)
        pairs = terms[:, : terms.shape[1] // 2 * 2].reshape(len(terms), -1, 2).sum(-1)
        assert 100 < np.abs(pairs).max() <= 32767 // 255


def test_a_dead_filter_keeps_its_bias(tmp_path, rng):
    first = models.filters(rng, 32, 32, 3, 3)
    first[3], first[4] = 0, 1e-12
    model = models.resnet(rng, first=first, bias=np.full(32, 2, np.float32))
    report = quantized(tmp_path, model, models.pictures(rng))
    assert forms(report)[1] == "int8 static"
    assert max(errors_on(tmp_path, models.pictures(rng))) < 0.1


def test_a_dynamic_result_does_not_depend_on_its_batch(tmp_path, rng):
    quantized(tmp_path, models.mlp(rng))
    x = floats(rng, 3, 96) * np.float32([[1], [1000], [0]])
    session = load(tmp_path / "small.onnx")
    (together,), (alone,) = (session.run(None, {"x": each}) for each in (x, x[:1]))
    np.testing.assert_array_equal(together[:1], alone)
    assert np.isfinite(together).all()


def test_shared_weights_stay_shared(tmp_path, rng):
    graph = """(float[n, 96] x) => (float[n, 96] y) {
        a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w) }"""
    report = quantized(tmp_path, parse(graph, w=models.matrix(rng, 96, 96)), models.rows(rng))
    assert sum(x.size == 96 * 96 for x in models.constants(tmp_path).values()) == 1
    assert len(report.layers) == 3
    assert max(errors_on(tmp_path, models.rows(rng))) < 0.1


def test_weights_that_are_listed_as_inputs_are_quantized(tmp_path, rng):
    model = models.mlp(rng)
    for each in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(each.name, 1, each.dims))
    report = quantized(tmp_path, model, models.rows(rng))
    assert report.size_bytes[1] < 0.35 * report.size_bytes[0]
    assert [port.name for port in onnx.load(tmp_path / "small.onnx").graph.input] == ["x"]


def test_branches_are_quantized_and_share_their_weights(tmp_path, rng):
    graph = """(float[n, 96] x) => (float[n, 96] y) {
        sum = ReduceSum<keepdims = 0>(x) is_up = Greater(sum, zero)
        y = If(is_up) <
            then_branch = up () => (float[n, 96] a) { a = MatMul(x, w) },
            else_branch = down () => (float[n, 96] c) { b = Neg(x) c = MatMul(b, w) }> }"""
    model = parse(graph, w=models.matrix(rng, 96, 96), zero=np.float32(0))
    report = quantized(tmp_path, model, models.rows(rng))
    assert forms(report) == ["int8 dynamic"] * 2
    assert report.size_bytes[1] < 0.35 * report.size_bytes[0]
    for offset in (1, -1):
        assert max(errors_on(tmp_path, {"x": floats(rng, 4, 96) + offset})) < 0.05
    strict = quantized(tmp_path, model, models.rows(rng), tolerance=0.9 * report.agreement.error)
    assert "int8 weights" in forms(strict)


def test_recurrent_and_transposed_layers_get_8_bit_weights(tmp_path, rng):
    graph = """(float[n, 5, 96] x) => (float[n, 8, 6] y) {
        t = Transpose<perm = [1, 0, 2]>(x) all = LSTM<hidden_size = 256>(t, w, r)
        s = Squeeze(all, one) c = Transpose<perm = [1, 2, 0]>(s) y = ConvTranspose(c, up) }"""
    weights = {"w": floats(rng, 1, 1024, 96) / 10, "r": floats(rng, 1, 1024, 256) / 16}
    model = parse(graph, **weights, up=floats(rng, 256, 8, 2), one=[1])
    feeds = {"x": floats(rng, 16, 5, 96)}
    report = quantized(tmp_path, model, feeds)
    assert forms(report) == ["int8 weights"] * 3
    assert max(errors_on(tmp_path, feeds)) < 0.05
    assert "DequantizeLinear" not in launched(load(tmp_path / "small.onnx"), feeds)


def test_a_thin_layer_multiplies_in_floats(tmp_path, rng):
    model = parse("(float[n, 96] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=floats(rng, 96, 8))
    report = quantized(tmp_path, model, models.rows(rng))
    assert [(x.form, x.reason) for x in report.layers] == [("int8 weights", "slower")]
    assert "QuantizeLinear" not in operators(tmp_path)


def test_a_result_that_turns_out_slower_keeps_only_its_small_weights(tmp_path, rng, monkeypatch):
    times = iter([(10.0, 20.0), (10.0, 10.0)])
    monkeypatch.setattr("onward.quantization._speed.time_runs", lambda *_: next(times))
    report = quantized(tmp_path, models.mlp(rng), models.rows(rng))
    assert {(x.form, x.reason) for x in report.layers} == {("int8 weights", "slower")}
    assert "QuantizeLinear" not in operators(tmp_path)


@pytest.mark.parametrize("to", ["int8", "int4"])
def test_the_file_does_not_depend_on_the_threads(to, tmp_path, rng):
    model, data, files = models.encoder(rng), models.sentences(rng), []
    for threads in (1, 3):
        options = onward.SessionOptions(intra_op_num_threads=threads)
        quantized(tmp_path, model, data, to=to, options=options)
        files.append((tmp_path / "small.onnx").read_bytes())
    assert files[0] == files[1]


def test_metadata_and_names_are_kept(tmp_path, rng):
    model = models.mlp(rng)
    onnx.helper.set_model_props(model, {"names": "cat, dog"})
    quantized(tmp_path, model, models.rows(rng))
    session = load(tmp_path / "small.onnx")
    assert session.get_modelmeta().custom_metadata_map == {"names": "cat, dog"}
    assert [(x.name, x.shape) for x in session.get_outputs()] == [("y", ["n", 80])]


@pytest.mark.parametrize("columns", [64, 83, 200])
@pytest.mark.parametrize("activation", ["Gelu", "Relu"])
def test_smoothing_after_an_activation_is_fused_into_the_product(activation, columns, rng):
    graph = f"""(uint8[n, 40] x) => (uint8[n, {columns}] y) {{
        a = DequantizeLinear(x, step, middle) b = DequantizeLinear(w, small) p = MatMul(a, b)
        g = {activation}(p) m = Mul(factors, g) y = QuantizeLinear(m, step, middle) }}"""
    numbers = {"step": np.float32(0.05), "small": np.float32(0.002), "middle": np.uint8(100)}
    weights = rng.integers(-64, 64, (40, columns), np.int8)
    model = parse(graph, 20, **numbers, w=weights, factors=floats(rng, columns))
    feeds = {"x": rng.integers(0, 256, (45, 40), np.uint8)}
    session, (expected,) = load(model), run_onnxruntime(model, feeds)
    differences = session.run(None, feeds)[0].astype(int) - expected
    assert np.abs(differences).max() <= 1
    assert np.mean(differences != 0) < 0.01
    assert (launched(session, feeds) == ["IntegerLinear"]) == (activation == "Gelu")


@pytest.mark.parametrize("isa", ["", "avx2"])
@pytest.mark.parametrize("groups", [1, 2])
def test_smoothing_is_fused_into_a_convolution_too(groups, isa, rng, monkeypatch):
    """Without VNNI, this one uses Winograd's method."""
    if isa and platform.machine() != "x86_64":
        pytest.skip("AVX2 is x86's")
    monkeypatch.setenv("ONWARD_ISA", isa)
    graph = f"""(uint8[1, 64, 28, 28] x) => (uint8[1, 72, 28, 28] y) {{
        a = DequantizeLinear(x, step, middle) b = DequantizeLinear(w, small)
        c = Conv<pads = [1, 1, 1, 1], group = {groups}>(a, b) h = HardSwish(c) m = Mul(h, factors)
        y = QuantizeLinear(m, step, middle) }}"""
    numbers = {"step": np.float32(0.05), "small": np.float32(0.0005), "middle": np.uint8(100)}
    weights = rng.integers(-64, 64, (72, 64 // groups, 3, 3), np.int8)
    model = parse(graph, **numbers, w=weights, factors=floats(rng, 72, 1, 1))
    feeds = {"x": rng.integers(0, 256, (1, 64, 28, 28), np.uint8)}
    session, (expected,) = load(model), run_onnxruntime(model, feeds)
    assert np.abs(session.run(None, feeds)[0].astype(int) - expected).max() <= 1
    assert set(launched(session, feeds)) == {"Transpose", "IntegerConv"}
