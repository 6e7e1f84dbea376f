"""Small models to quantize, and how their results are judged from outside."""

import numpy as np
import onnxruntime
import onward
import pytest
from onward import quantization

import onnx
from support.helpers import floats, parse


@pytest.fixture(autouse=True)
def steady(rng, monkeypatch):
    """Fix what would make the quantizer's choices vary: the data, and the machine's speed.

    With so few examples, some seeds hold out a row that lies far beyond the calibrated range.
    """
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    monkeypatch.setattr("onward.quantization._speed.time_runs", lambda *_: (2.0, 1.0))


def matrix(rng, rows, columns):
    return floats(rng, rows, columns) / np.float32(rows**0.5)


def filters(rng, *shape):
    return floats(rng, *shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def mlp(rng, opset=17, **changes):
    graph = """(float[n, 96] x) => (float[n, 80] y) {
        a = Gemm(x, first, bias) r = Relu(a) b = MatMul(r, second) s = Relu(b)
        y = MatMul(s, last) }"""
    weights = {"first": matrix(rng, 96, 128), "bias": floats(rng, 128) / 4}
    weights |= {"second": matrix(rng, 128, 128), "last": matrix(rng, 128, 80)}
    return parse(graph, opset, **weights | changes)


def rows(rng, count=64):
    return {"x": floats(rng, count, 96)}


def encoder(rng, outlier=1):
    """A transformer's layer. One channel of its first norm is `outlier` times as large."""
    graph = """(int64[n, s] input_ids, int64[n, s] attention_mask) => (float[n, s, 96] states) {
        e = Gather(table, input_ids) x = LayerNormalization(e, scale, shift)
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        kt = Transpose<perm = [0, 2, 1]>(k) raw = MatMul(q, kt) scaled = Mul(raw, tenth)
        seen = Cast<to = 1>(attention_mask) unseen = Sub(one, seen) low = Mul(unseen, lowest)
        mask = Unsqueeze(low, axis) scores = Add(scaled, mask) p = Softmax(scores)
        mixed = MatMul(p, v) r = Add(mixed, e) up = MatMul(r, wu) biased = Add(up, bias)
        g = Gelu(biased) down = MatMul(g, wd) states = Add(down, r) }"""
    scale = np.ones(96, np.float32)
    scale[7] = outlier
    weights = {name: matrix(rng, 96, 96) / scale[:, None] for name in ("wq", "wk", "wv")}
    weights |= {"wu": matrix(rng, 96, 192), "wd": matrix(rng, 192, 96), "bias": floats(rng, 192)}
    weights |= {"table": floats(rng, 260, 96) / 2, "scale": scale, "shift": floats(rng, 96) / 8}
    numbers = {"tenth": 0.1, "one": 1, "lowest": np.finfo(np.float32).min}
    return parse(graph, 20, **weights, **{k: np.float32(x) for k, x in numbers.items()}, axis=[1])


def sentences(rng, count=48):
    """Return feeds whose lengths differ."""
    lengths = rng.integers(4, 24, count)
    return [
        {"input_ids": rng.integers(0, 260, (1, n)), "attention_mask": np.ones((1, n), np.int64)}
        for n in lengths
    ]


def resnet(rng, **changes):
    graph = """(float[n, 3, h, w] x) => (float[n, 80] y) {
        a = Conv<pads = [2, 2, 2, 2]>(x, stem) b = BatchNormalization(a, scale, shift, mean, var)
        r = Relu(b) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        c = Conv<pads = [1, 1, 1, 1]>(p, first, bias) d = Relu(c)
        e = Conv<pads = [1, 1, 1, 1]>(d, second) s = Add(e, p) t = Relu(s)
        u = Conv<pads = [1, 1, 1, 1], group = 32>(t, depthwise) v = Relu(u)
        z = Conv<pads = [1, 1, 1, 1], group = 2>(v, grouped)
        g = GlobalAveragePool(z) f = Flatten(g) y = Gemm<transB = 1>(f, last) }"""
    weights = {"stem": filters(rng, 32, 3, 5, 5), "depthwise": filters(rng, 32, 1, 3, 3)}
    weights |= {name: filters(rng, 32, 32, 3, 3) for name in ("first", "second")}
    weights |= {name: floats(rng, 32) / 4 for name in ("shift", "mean", "bias")}
    weights |= {"scale": np.exp(floats(rng, 32)), "var": np.ones(32, np.float32)}
    weights |= {"grouped": filters(rng, 96, 16, 3, 3), "last": filters(rng, 80, 96)}
    return parse(graph, **weights | changes)


def pictures(rng, count=32):
    return {"x": floats(rng, count, 3, 12, 12)}


def quantized(folder, model, data=None, **settings):
    """Write model.onnx and small.onnx, which must be valid. Return the report."""
    onnx.save(model, folder / "model.onnx")
    report = quantization.quantize(folder / "model.onnx", folder / "small.onnx", data, **settings)
    onnx.checker.check_model(folder / "small.onnx", full_check=True)
    return report


def relative_error(actual, expected):
    return np.sqrt(np.mean((actual.astype(float) - expected) ** 2)) / expected.std()


def errors_on(folder, feeds, output=0):
    """Return the errors of Onward and of onnxruntime, against onnxruntime's run of the original."""
    expected = onnxruntime.InferenceSession(folder / "model.onnx").run(None, feeds)[output]
    return [
        relative_error(x.InferenceSession(folder / "small.onnx").run(None, feeds)[output], expected)
        for x in (onward, onnxruntime)
    ]


def forms(report):
    return [layer.form for layer in report.layers if layer.weights]


def operators(folder):
    return [node.op_type for node in onnx.load(folder / "small.onnx").graph.node]


def constants(folder):
    tensors = onnx.load(folder / "small.onnx").graph.initializer
    return {each.name: onnx.numpy_helper.to_array(each) for each in tensors}
