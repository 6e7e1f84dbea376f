"""What a trainer does for a pretrained model: its rate and its head. Also the losses for those."""

import numpy as np
import pytest
from onward import training
from onward.errors import InvalidArgument

import onnx
from support import datasets
from support.helpers import assert_close, floats, parse, run_onnxruntime


def one_layer(w):
    return parse("(float[n, a] x) => (float[n, b] y) { y = MatMul(x, w) }", w=np.float32(w))


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_only_a_pretrained_model_gets_a_fine_tuning_rate(draw):
    fresh = getattr(np.random.default_rng(0), draw)((1024, 1024)) - (draw == "random") / 2
    assert training.Trainer(one_layer(fresh), "mse").learning_rate == 1e-3
    trained = one_layer(datasets.uneven(1024, 1024))
    assert training.Trainer(trained, "mse").learning_rate == 1e-4
    assert training.Trainer(trained, "mse", lora=2).learning_rate == 5e-4
    assert training.Trainer(trained, "mse", training.AdamW(0.5)).learning_rate == 0.5


ENDINGS = {
    "Gemm": "f = Flatten(p) y = Gemm(f, last, bias)",
    "MatMul": "f = Flatten(p) m = MatMul(f, last) y = Add(bias, m)",
    "Softmax": "f = Flatten(p) m = Gemm(f, last, bias) y = Softmax(m)",
    "Conv": "c = Conv(p, pointwise, bias) y = Flatten(c)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_head_replaces_a_classifiers_last_layer(ending, rng, tmp_path):
    graph = f"""(float[n, 3, 4, 4] x) => (float[n, 10] y) {{
        h = Conv(x, w) r = Relu(h) p = GlobalAveragePool(r) {ENDINGS[ending]} }}"""
    shapes = {"w": (6, 3, 1, 1), "bias": (10,)}
    shapes |= {"pointwise": (10, 6, 1, 1)} if ending == "Conv" else {"last": (6, 10)}
    model = parse(graph, **{name: floats(rng, *shape) for name, shape in shapes.items()})
    trainer = training.Trainer(model, "cross_entropy", head=training.Head(2))
    sizes = {name: x.size for name, x in trainer.parameters().items()}
    assert sizes == {"w": 18, "head.weight": 12, "head.bias": 2}
    x = floats(rng, 5, 3, 4, 4)
    trainer.train_step({"x": x, "labels": np.arange(5) % 2})
    trainer.export(tmp_path / "a.onnx")
    assert_close(
        run_onnxruntime(tmp_path / "a.onnx", {"x": x}), [trainer.predict({"x": x})["logits"]]
    )
    assert "bias" not in {each.name for each in onnx.load(tmp_path / "a.onnx").graph.initializer}

    stacked = training.Trainer(model, "cross_entropy", head=training.Head(2, replaces=False))
    assert stacked.parameters()["head.weight"].size == 20


def log_softmax(x):
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def test_label_smoothing(rng):
    w, x, labels = floats(rng, 4, 3), floats(rng, 5, 4), np.array([0, 2, -100, 1, 1])
    trainer = training.Trainer(one_layer(w), training.CrossEntropy(label_smoothing=0.2))
    targets = 0.8 * np.eye(3)[labels[labels >= 0]] + 0.2 / 3
    expected = -(targets * log_softmax(x @ w)[labels >= 0]).sum() / 4
    assert trainer.train_step({"x": x, "labels": labels}) == pytest.approx(expected, 1e-5)


def test_the_contrastive_loss(rng):
    w, x = floats(rng, 4, 3), floats(rng, 6, 4)
    trainer = training.Trainer(one_layer(w), training.Contrastive(temperature=0.5))
    units = x @ w / np.linalg.norm(x @ w, axis=1, keepdims=True)
    expected = -np.diag(log_softmax(units[::2] @ units[1::2].T / 0.5)).mean()
    assert trainer.train_step({"x": x}) == pytest.approx(expected, 1e-5)
    with pytest.raises(InvalidArgument, match="in pairs, got 5 rows"):
        trainer.train_step({"x": x[:5]})
