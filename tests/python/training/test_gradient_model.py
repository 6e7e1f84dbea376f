"""`training.gradient_model`, and the Gradient operator."""

import numpy as np
import onward
import pytest
from onward import training

import onnx
from support.helpers import assert_close, load, parse, run_onnxruntime, with_domain


def test_all_nodes_without_a_gradient_are_named_at_once():
    graph = """(float[2, 2] x, bool c) => (float y) {
        [first] a = Det(x)
        [second] q, s, z = DynamicQuantizeLinear(x)
        b = DequantizeLinear(q, s, z)
        d = If(c) <then_branch = t () => (float p) { [third] p = Det(x) },
                   else_branch = e () => (float r) { r = ReduceSum<keepdims = 0>(x) }>
        [beside] unused = Det(x)
        y = Sum(a, b, d) }"""
    with pytest.raises(
        onward.errors.NotImplemented, match=r"(?s)'first'.*'second'.*'third'"
    ) as caught:
        training.gradient_model(parse(graph), "y", "x")
    assert "beside" not in str(caught.value)


def test_a_gradient_model_is_valid_and_keeps_its_weights(rng, tmp_path):
    graph = "(float[n, 3] x) => (float[n, 2] y) { h = MatMul(x, w) y = Tanh(h) }"
    w, x = rng.standard_normal((3, 2), np.float32), rng.standard_normal((4, 3), np.float32)
    onnx.save(parse(graph, w=w, spare=np.ones(2, np.float32)), tmp_path / "a.onnx")
    contents = training.gradient_model(tmp_path / "a.onnx", of="h", wrt=["w", "x", "spare"])
    training.gradient_model(tmp_path / "a.onnx", "h", ["w", "x", "spare"], path=tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx").read_bytes() == contents
    model = onnx.load_from_string(contents)
    onnx.checker.check_model(model, full_check=True)
    assert [each.name for each in model.graph.output] == ["y", "w_grad", "x_grad", "spare_grad"]
    ones = np.ones((4, 2), np.float32)
    expected = [np.tanh(x @ w), x.T @ ones, ones @ w.T, np.zeros(2, np.float32)]
    assert_close(run_onnxruntime(model, {"x": x}), expected)


@pytest.mark.parametrize(
    ("of", "wrt", "message"),
    [
        ("nothing", "x", "no value 'nothing'"),
        ("y", "nothing", "no value 'nothing'"),
        ("y", "i", "only tensors of floats"),
        ("y", "h", "an input or an initializer"),
        ("y", ["x", "x"], "given twice"),
        ("y", [], "name some"),
    ],
)
def test_a_wrong_name_is_refused(of, wrt, message):
    model = parse("(float[n] x, int64[m] i) => (float[m] y) { h = Exp(x) y = Gather(h, i) }")
    with pytest.raises(onward.errors.InvalidArgument, match=message):
        training.gradient_model(model, of, wrt)


def test_the_gradient_operator_evaluates_at_its_own_inputs_and_nests():
    graph = """(float x, float other) => (float slope, float curvature) {
        square = Mul(x, x) y = Mul(square, x)
        first = ai.onnx.preview.training.Gradient<xs = ["x"], y = "y">(x)
        slope = ai.onnx.preview.training.Gradient<xs = ["x"], y = "y">(other)
        curvature = ai.onnx.preview.training.Gradient<xs = ["x"], y = "first">(x) }"""
    model = with_domain(parse(graph), "ai.onnx.preview.training")
    inputs = {"x": np.array(2, np.float32), "other": np.array(5, np.float32)}
    assert load(model).run(None, inputs) == [75, 12]
